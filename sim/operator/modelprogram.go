package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/tensor"
)

const (
	// DefaultModelTimeout is how long a model's or a server's program may take over one call.
	DefaultModelTimeout = 10 * time.Minute
	// MaxMetrics bounds the metrics of one model.
	MaxMetrics = 100
)

// A ModelSpec is the model as a task file gives it. It has Use, Run or neither.
type ModelSpec struct {
	// Use declares that programs train the built-in model, which can then be scored whatever their updates look like.
	Use string `json:"use,omitempty"`
	// Run is a program that gives the first weights as tensors, and scores each model.
	Run     []string       `json:"run,omitempty"`
	Timeout units.Duration `json:"timeout,omitzero"`
}

// Dense reports whether the model is named tensors, and not a list of weights.
func (s ModelSpec) Dense() bool { return len(s.Run) > 0 }

// Check says what is wrong with s, and where.
func (s ModelSpec) Check() error {
	switch {
	case s.Use != "" && s.Run != nil, s.Run != nil && !s.Dense():
		return errors.New("give one of run, as in {run: [python3, model.py]}, and use, as in {use: logistic-regression}")
	case s.Use != "" && !strings.EqualFold(s.Use, LogisticRegression):
		return strict.Errorf("use", "must be %s, not %.40q", LogisticRegression, s.Use)
	case s.Timeout < 0 || s.Timeout != 0 && !s.Dense():
		return strict.Errorf("timeout", "must be positive, and is only for run")
	}
	return nil
}

// A ModelProgram is a program that is asked about whole models: the task's `model`, or its cloud's `aggregate.run`.
// It starts at its first call, and is not safe for concurrent use.
type ModelProgram struct {
	command child.Command
	timeout time.Duration
	out     outbox
	process *child.Process
	// hasTest is set once the process has been told the held-out rows.
	hasTest bool
}

// NewModelProgram returns a program, which must be closed. The environment needs a workspace.
func NewModelProgram(s ModelSpec, env Env) *ModelProgram {
	return &ModelProgram{
		command: env.command(s.Run),
		timeout: cmp.Or(time.Duration(s.Timeout), DefaultModelTimeout),
		out:     outbox{workspace: env.Workspace},
	}
}

// A call is a question to a [ModelProgram], or its answer.
type call struct {
	Call    string              `json:"call"`
	Out     string              `json:"out"`
	Seed    *uint32             `json:"seed,omitzero"`
	Round   *int                `json:"round,omitzero"`
	Model   *modelFile          `json:"model,omitzero"`
	Test    map[string]rowsJSON `json:"test,omitzero"`
	Updates []StoredUpdate      `json:"updates,omitzero"`
	State   string              `json:"state,omitzero"`
	Metrics map[string]*float64 `json:"metrics,omitzero"`
	Error   string              `json:"error,omitzero"`
}

type modelFile struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
}

// A StoredUpdate is a device's update as the server's program gets it.
type StoredUpdate struct {
	Device    string `json:"device"`
	Samples   int    `json:"samples"`
	Staleness int    `json:"staleness"`
	// Weight is the update's share in the built-in average.
	Weight float64 `json:"weight"`
	Path   string  `json:"path"`
}

func (p *ModelProgram) ask(ctx context.Context, question call) (answer call, err error) {
	if err := p.out.open(); err != nil {
		return answer, err
	}
	question.Out = p.out.dir
	text, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	if p.process == nil {
		if p.process, err = child.Start(p.command); err != nil {
			return answer, err
		}
	}
	if text, err = p.process.Ask(ctx, text, p.timeout); err != nil {
		return answer, err
	}
	if err := decodeLine(text, &answer); err != nil {
		return answer, notAnAnswer(text, err)
	}
	if answer.Error != "" {
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

// takeModel checks the model of an answer, and returns it under a version. If like is given, it must have the same tensors.
func (p *ModelProgram) takeModel(answer call, version int, like *tensor.File) (*Model, error) {
	if answer.Model == nil {
		return nil, errors.New(`its answer lacks "model": {"path": ...}`)
	}
	path, err := p.out.resolve("model", answer.Model.Path)
	if err != nil {
		return nil, err
	}
	var model *Model
	err = tensor.ReadPath(path, func(r *tensor.Reader) (err error) {
		if like != nil {
			if _, err := r.Layout.Match(like.Layout); err != nil {
				return err
			}
		}
		model, err = copyModel(p.out.workspace.Files, version, r)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("its model is unusable: %w", err)
	}
	return model, nil
}

// Init asks for the first weights.
func (p *ModelProgram) Init(ctx context.Context, seed int64) (*Model, error) {
	answer, err := p.ask(ctx, call{Call: "init", Seed: new(uint32(seed))})
	if err != nil {
		return nil, err
	}
	return p.takeModel(answer, 0, nil)
}

var metricName = regexp.MustCompile(`^[\pL_][\pL\pN_./@-]{0,63}$`)

// Evaluate asks for a model's metrics. test has the held-out rows of each dataset, and must be the same in every call.
// A metric that the program gives as null is left out.
func (p *ModelProgram) Evaluate(ctx context.Context, round int, model *Model, test map[string]*Rows) (map[string]float64, error) {
	defer runtime.KeepAlive(model)
	question := call{Call: "evaluate", Round: &round, Model: model.file()}
	if !p.hasTest {
		p.hasTest = true
		question.Test = map[string]rowsJSON{}
		for name, rows := range test {
			question.Test[name] = rowsJSON{rows}
		}
	}
	answer, err := p.ask(ctx, question)
	switch {
	case err != nil:
		return nil, err
	case answer.Metrics == nil:
		return nil, errors.New(`its answer lacks "metrics"`)
	case len(answer.Metrics) > MaxMetrics:
		return nil, fmt.Errorf("it gave %d metrics, and the limit is %d", len(answer.Metrics), MaxMetrics)
	}
	metrics := make(map[string]float64, len(answer.Metrics))
	for name, value := range answer.Metrics {
		if !metricName.MatchString(name) {
			return nil, fmt.Errorf("a metric's name is up to 64 letters, digits and _./@-, beginning with a letter, not %.70q", name)
		}
		if value != nil {
			metrics[name] = *value
		}
	}
	return metrics, nil
}

// Aggregate asks for the next model. state is what the program has kept, or nil, and so is the second result.
func (p *ModelProgram) Aggregate(
	ctx context.Context, model *Model, updates []StoredUpdate, state *tensor.File,
) (*Model, *tensor.File, error) {
	defer runtime.KeepAlive(model)
	question := call{Call: "aggregate", Model: model.file(), Updates: updates}
	if state != nil {
		question.State = state.Path
	}
	answer, err := p.ask(ctx, question)
	if err == nil && answer.State != "" && answer.State != question.State {
		state, err = p.out.adopt("state", answer.State)
	}
	if err != nil {
		return nil, nil, err
	}
	next, err := p.takeModel(answer, model.Version+1, model.Tensors)
	return next, state, err
}

// Close ends the program's process.
func (p *ModelProgram) Close() {
	if p.process != nil {
		p.process.Close()
		p.process = nil
	}
}
