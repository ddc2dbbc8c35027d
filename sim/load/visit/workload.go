package visit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sim/load/protos"
	"github.com/simdc/deviceflow/sim/load/replay"
	"github.com/simdc/deviceflow/sim/load/scenario"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/template"
)

// A Request says what to send.
type Request = target.Request

// A Workload says what each visit sends, and what the devices are like. It is plain data, which encoding/json carries whole.
type Workload struct {
	// Request is the whole visit. With Scenario or Replay it has only what all their requests share: a URL to begin with,
	// headers, TLS and HTTP/2.
	Request  Request
	Scenario *scenario.File
	Replay   *Replay
	// Descriptors is what [protos.Compile] returns. Without it, the types of a gRPC method come from its server's reflection.
	Descriptors []byte

	// Table has a row for each device, and Profiles is a table of profiles. Either may be nil.
	Table, Profiles *File
	Network         profile.Network
	// OwnConnections keeps devices from sharing connections. Those that have a link or a session never do.
	OwnConnections bool
}

// A File is the name and the contents of one.
type File struct {
	Name string
	Data []byte
}

// A Replay is a recording, a HAR file or an access log.
type Replay struct {
	File
	// ByDevice makes one visit of all that a recorded device sent, under the name of the device that replays it.
	// Otherwise each request is a visit, and is sent unchanged.
	ByDevice bool
	// OwnTiming begins the visits at the recorded times. The plan's strategy must then let each message leave as it comes.
	OwnTiming bool
	// Over, if set, stretches the recorded times to this length.
	Over time.Duration
}

// templateSources returns all the texts that may name a column of the table.
func (w *Workload) templateSources() []string {
	sources := append([]string{w.Request.URL}, w.Request.Headers...)
	if !w.Request.Raw {
		sources = append(sources, string(w.Request.Body))
	}
	if w.Scenario != nil {
		sources = append(sources, string(w.Scenario.Data))
		for _, body := range w.Scenario.Attached {
			sources = append(sources, string(body))
		}
	}
	return sources
}

// compile gives the run its scripts, its name and the names of its steps. recorded is nil unless the workload is a replay.
func (r *Run) compile(recorded *replay.Traffic) (err error) {
	w := &r.Plan.Workload
	compiler := &target.Compiler{Seed: r.Plan.Seed, Devices: r.fleet.count, Shared: r.shared, Timeout: r.Plan.Timeout}
	compiler.Sample = new(r.factsOf(0, 0))
	if w.Descriptors != nil {
		if compiler.Schema, err = protos.Load(w.Descriptors); err != nil {
			return strict.At("proto", err)
		}
	}
	switch {
	case w.Scenario != nil:
		err = r.compileScenario(compiler)
	case recorded != nil:
		err = r.compileReplay(compiler, recorded)
	default:
		err = r.compileRequest(compiler)
	}
	if err != nil {
		return err
	}

	if w.Descriptors != nil && !r.anyTarget(func(t *target.Target) bool { return t.Method != nil }) {
		return strict.Errorf("proto", "has no effect, since no request is a gRPC call that is made from it")
	}
	r.sessions = r.anyTarget((*target.Target).Session)
	r.endpoints = compiler.Endpoints()
	return nil
}

func (r *Run) anyTarget(meets func(*target.Target) bool) bool {
	return slices.ContainsFunc(r.scripts, func(script []scenario.Step) bool {
		return slices.ContainsFunc(script, func(s scenario.Step) bool { return s.Target != nil && meets(s.Target) })
	})
}

func (r *Run) compileRequest(compiler *target.Compiler) error {
	t, err := compiler.Compile(&r.Plan.Workload.Request, template.Scope{Columns: r.fleet.table.columns}, false)
	if err != nil {
		return err
	}
	r.Name, r.Steps, r.scripts = t.Name, []string{""}, [][]scenario.Step{{{Target: t}}}
	return r.try(&r.scripts[0][0])
}

func (r *Run) compileScenario(compiler *target.Compiler) error {
	w := &r.Plan.Workload
	s, err := w.Scenario.Compile(scenario.Env{Compiler: compiler, Common: w.Request, Columns: r.fleet.table.columns, Try: r.try})
	if err != nil {
		return err
	}
	r.Name, r.Steps, r.scripts, r.kept = "the scenario "+sheet.Plain(w.Scenario.Name), s.Names, [][]scenario.Step{s.Steps}, len(s.Kept)
	if w.Request.TLS != (upstream.TLS{}) && !r.anyTarget(func(t *target.Target) bool { return t.Secure }) {
		return strict.Errorf("scenario", "no step's URL has TLS, so the TLS settings would have no effect")
	}
	return nil
}

func (r *Run) compileReplay(compiler *target.Compiler, recorded *replay.Traffic) error {
	w := &r.Plan.Workload
	replayer, err := compiler.Replayer(&w.Request, template.Scope{Columns: r.fleet.table.columns})
	if err != nil {
		return err
	}
	var notes []string
	r.scripts, r.Steps, notes = recorded.Compile(replayer)
	r.Name, r.Notes = sheet.Plain(w.Replay.Name)+", replayed to "+replayer.Name, append(r.Notes, notes...)
	return r.try(&r.scripts[0][0])
}

// standIn takes the place of each kept value before there are answers. It is valid JSON for any field, and valid base64.
// Where it does not fit, as between the quotes of a date, the error quotes it.
const standIn = "null"

// maxTried bounds the bytes of templates that are filled in to try one step, so that a large body does not delay the start.
const maxTried = 64 << 20

// try builds a step's request for the first visit, and for the other rows of the table. So a fault in a template or in a row
// shows before anything is sent.
func (r *Run) try(step *scenario.Step) error {
	table := &r.fleet.table
	size := 0
	for _, text := range step.Target.Templates {
		size += text.SourceSize()
		if err := strict.FirstError(table.checkFilled(text.Needs()), table.checkJSON(text.Unquoted())); err != nil {
			return err
		}
	}
	visits := 1
	if size > 0 {
		visits = max(min(len(table.lines), maxTried/size), 1)
	}

	var attempt target.Attempt
	kept := slices.Repeat([]string{standIn}, len(step.Scope().Kept))
	for number := range uint64(visits) {
		facts, line := r.factsOf(number, 0), table.lineOf(r.fleet.deviceOf(number))
		facts.Kept = kept
		attempt.Values.Reset(&facts, 0)
		switch err := step.Target.Build(&attempt); {
		case err == nil || len(kept) > 0 && strings.Contains(err.Error(), standIn):
		case number == 0 && line == 0:
			return err
		case number == 0:
			return fmt.Errorf("%w (for the device at %s:%d)", err, table.file, line)
		default:
			return table.errorAt(line, "", err)
		}
	}
	return nil
}
