package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"mime"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/distribution"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/template"
)

// maxSteps limits a scenario. Each step that sends has its own figures.
const maxSteps = 200

// An Env is what a scenario is compiled with.
type Env struct {
	Compiler *target.Compiler
	// Common has what the command line says of all steps: headers, TLS, HTTP/2, and the URL that a step's path is added to.
	Common target.Request
	// Columns are those of the table of devices, or nil.
	Columns []string
	// Try finds the faults that show only once a step's templates are filled in.
	Try func(*Step) error
}

// A Scenario is the steps of each visit.
type Scenario struct {
	Steps []Step
	// Names has the name of each step that sends.
	Names []string
	// Kept names the values that the steps keep.
	Kept []string
}

// Compile checks a scenario. Its errors have the file's name and a line.
func (f *File) Compile(env Env) (*Scenario, error) {
	s, document, err := f.decode()
	if err != nil {
		return nil, err
	}
	c := &compiler{Env: env, attached: f.Attached}
	if err := c.compile(&s); err != nil {
		return nil, document.Locate(err)
	}
	return &c.Scenario, nil
}

type compiler struct {
	Env
	Scenario
	attached map[string][]byte
	retry    Retry
}

func (c *compiler) compile(s *spec) (err error) {
	if len(s.Steps) > maxSteps {
		return strict.Errorf("steps", "there are more than the limit of %d", maxSteps)
	}
	if c.retry, err = s.Retry.compile(); err != nil {
		return strict.At("retry", err)
	}
	for i := range s.Steps {
		step, err := c.step(&s.Steps[i])
		if err != nil {
			return atStep(i, err)
		}
		c.Steps = append(c.Steps, step)
	}
	if len(c.Names) == 0 {
		return strict.Errorf("steps", "give at least one step with a url")
	}
	if c.Common.URL != "" && !slices.ContainsFunc(s.Steps, func(step stepSpec) bool { return strings.HasPrefix(step.URL, "/") }) {
		return strict.Errorf("steps", "no url is a path such as /v1/model, so the command's URL would have no effect")
	}
	return nil
}

func (c *compiler) step(s *stepSpec) (step Step, err error) {
	if s.Wait != nil {
		if !reflect.DeepEqual(*s, stepSpec{Wait: s.Wait, Name: s.Name}) {
			return step, strict.Errorf("wait", "is a step of its own; begin the next step with a dash")
		}
		step.Wait, err = s.Wait.compile()
		return step, strict.At("wait", err)
	}

	step = Step{Label: len(c.Names), Retry: c.retry}
	name := cmp.Or(s.Name, fmt.Sprint("step", len(c.Names)+1))
	if slices.Contains(c.Names, name) {
		return step, strict.Errorf("name", "an earlier step is called %.40q too", name)
	}
	c.Names = append(c.Names, name)
	if s.Retry != nil {
		if step.Retry, err = s.Retry.compile(); err != nil {
			return step, strict.At("retry", err)
		}
	}
	if err := c.compileRequest(s, &step); err != nil {
		return step, inFileTerms(err, s)
	}
	return step, c.compileKeeps(s.Keep, &step)
}

func (w *waitSpec) compile() (*distribution.Distribution, error) {
	if w.malformed != nil {
		return nil, w.malformed
	}
	wait, err := w.Compile("wait", units.Duration(time.Second))
	if wait == nil && err == nil {
		return nil, fmt.Errorf("give a time such as 5s, or one of %s", distribution.Names)
	}
	return wait, err
}

// compileRequest gives a step its target and its check.
func (c *compiler) compileRequest(s *stepSpec, step *Step) error {
	request, err := c.request(s)
	if err != nil {
		return err
	}
	scope := template.Scope{Columns: c.Columns, Kept: slices.Clone(c.Kept)}
	protocol, _ := target.Describe(request.URL)
	if step.check, err = compileCheck(s.Check, protocol, scope); err != nil {
		return strict.At("check", err)
	}
	readsJSON := step.check.uses("json") || step.check.uses("body")
	for _, keep := range s.Keep {
		readsJSON = readsJSON || keep.JSON != "" || keep.Regex != ""
	}
	if step.Target, err = c.Compiler.Compile(request, scope, readsJSON); err != nil {
		return err
	}
	step.scope = scope
	if err := step.check.checkPaths(step.Target.Method); err != nil {
		return strict.At("check", err)
	}
	return c.Try(step)
}

func (c *compiler) request(s *stepSpec) (*target.Request, error) {
	r := &target.Request{
		URL: s.URL, Method: s.Method, HTTP2: s.HTTP2, OneWay: s.OneWay, Raw: s.Raw, BodySize: int64(s.BodySize),
		Payload: c.attached[s.Payload], PayloadField: s.PayloadField, Chunk: int64(s.Chunk),
	}
	switch {
	case s.URL == "":
		return nil, strict.Errorf("url", "is missing; a step has a url or a wait")
	case s.URL[0] == '/' && c.Common.URL == "":
		return nil, strict.Errorf("url", "is only a path; write the whole URL, or give the command one to begin with")
	case s.URL[0] == '/':
		r.URL = strings.TrimSuffix(c.Common.URL, "/") + s.URL
	}
	switch {
	case s.Body != nil && s.BodyFile != "":
		return nil, strict.Errorf("body_file", "give body or body_file, not both")
	case s.Body != nil:
		r.Body, r.ContentType = []byte(*s.Body), target.TypeOfText(*s.Body)
	case s.BodyFile != "":
		r.Body, r.ContentType = c.attached[s.BodyFile], mime.TypeByExtension(filepath.Ext(s.BodyFile))
	}

	protocol, secure := target.Describe(r.URL)
	if secure {
		r.TLS = c.Common.TLS
	}
	r.HTTP2 = r.HTTP2 || c.Common.HTTP2 && protocol == target.HTTP
	if protocol != target.MQTT {
		r.Headers = slices.Clone(c.Common.Headers)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		r.Headers = slices.DeleteFunc(r.Headers, func(header string) bool { return target.HasName(header, name) })
		r.Headers = append(r.Headers, name+": "+s.Headers[name])
	}
	return r, nil
}

// inFileTerms moves an error about a request's field to the step's key for it.
func inFileTerms(err error, s *stepSpec) error {
	fault, ok := errors.AsType[*strict.Error](err)
	switch {
	case ok && fault.Path == "header":
		return strict.At("headers", fault.Err)
	case ok && fault.Path == "body" && s.BodyFile != "":
		return strict.At("body_file", fault.Err)
	}
	return err
}
