package operator

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// The built-in operators.
const (
	LogisticRegression = "logistic-regression"
	Payload            = "payload"
)

const (
	// DefaultTimeout is how long a program may take over one device.
	DefaultTimeout = time.Minute
	// MaxPayload bounds the payload operator's size, so that it fits a line of the protocol.
	MaxPayload units.Size = 48 << 20
)

// A Spec is an operator as a task file gives it. It has Use or Run.
type Spec struct {
	Use  string   `json:"use,omitempty"`
	With Settings `json:"with,omitzero"`

	Run     []string       `json:"run,omitempty"` // a program and its arguments
	Timeout units.Duration `json:"timeout,omitzero"`

	Phone *OnPhone `json:"phone,omitempty"` // what phones run in its place
}

// Settings are the settings of all built-in operators. Each operator takes only its own.
type Settings struct {
	Training
	Load
}

// Training sets logistic regression. Nil means the default.
type Training struct {
	LearningRate *float64 `json:"learning_rate,omitempty"` // 0.001
	Epochs       *int     `json:"epochs,omitempty"`        // 10
	BatchSize    *int     `json:"batch_size,omitempty"`    // 1
}

// Load sets the payload operator.
type Load struct {
	Size    units.Size     `json:"size,omitempty"`
	Compute units.Duration `json:"compute,omitzero"`
	Busy    bool           `json:"busy,omitempty"` // keep a core busy for that time, and do not sleep
}

// Is reports whether s is the built-in operator of that name.
func (s Spec) Is(name string) bool { return strings.EqualFold(s.Use, name) }

// Check says what is wrong with s, and where.
func (s Spec) Check() error {
	switch {
	case (s.Use == "") == (len(s.Run) == 0):
		return errors.New("give one of use, as in {use: logistic-regression}, and run, as in {run: [python3, train.py]}")
	case s.Use == "" && s.With != Settings{}:
		return strict.Errorf("with", "only built-in operators have settings; give a program its own in run")
	case s.Timeout < 0 || s.Use != "" && s.Timeout != 0:
		return strict.Errorf("timeout", "must be positive, and is only for run")
	case s.Is(LogisticRegression) && s.With.Load != Load{}:
		return strict.Errorf("with", "%s takes learning_rate, epochs and batch_size", LogisticRegression)
	case s.Is(Payload) && s.With.Training != Training{}:
		return strict.Errorf("with", "%s takes size, compute and busy", Payload)
	case s.Use != "" && !s.Is(LogisticRegression) && !s.Is(Payload):
		return strict.Errorf("use", "must be %s or %s, not %q", LogisticRegression, Payload, s.Use)
	}
	if err := s.With.check(); err != nil {
		return strict.At("with", err)
	}
	return strict.At("phone", s.Phone.check())
}

func (s Settings) check() error {
	rate, epochs, batch := s.values()
	switch {
	case !(rate > 0) || math.IsInf(rate, 0):
		return strict.Errorf("learning_rate", "must be positive, not %v", rate)
	case epochs < 1:
		return strict.Errorf("epochs", "must be 1 or more, not %d", epochs)
	case batch < 1:
		return strict.Errorf("batch_size", "must be 1 or more, not %d", batch)
	case s.Size > MaxPayload:
		return strict.Errorf("size", "can be at most %v", MaxPayload)
	case s.Compute < 0:
		return strict.Errorf("compute", "%v is negative", s.Compute)
	}
	return nil
}

// values returns the settings, with defaults for those that are not given.
func (t Training) values() (rate float64, epochs, batch int) {
	return valueOr(t.LearningRate, 0.001), valueOr(t.Epochs, 10), valueOr(t.BatchSize, 1)
}

func valueOr[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}

// Env is what operators need to know of the place where they run.
type Env struct {
	Dir     string    // programs start here
	Stderr  io.Writer // gets programs' error output, from many goroutines; may be nil
	Virtual bool      // the caller accounts for compute times, so nothing waits
	// Workspace is nil unless the model is dense.
	Workspace *Workspace
}

func (e Env) command(args []string) child.Command {
	command := child.Command{Args: args, Dir: e.Dir, Stderr: e.Stderr}
	if e.Workspace != nil {
		command.Env = e.Workspace.env
	}
	return command
}

// New makes the operator. A program is not started before its first device.
func (s Spec) New(env Env) (Operator, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	switch {
	case s.Is(LogisticRegression):
		return newRegression(s.With.Training), nil
	case s.Is(Payload):
		return newPayload(s.With.Load, env.Virtual), nil
	}
	p := newProgram(func() (Peer, error) { return child.Start(env.command(s.Run)) }, time.Duration(s.Timeout))
	p.out.workspace = env.Workspace
	return p, nil
}

// NewChain makes one worker's operators.
func NewChain(specs []Spec, env Env) (Chain, error) {
	chain := make(Chain, len(specs))
	for i, s := range specs {
		var err error
		if chain[i], err = s.New(env); err != nil {
			return nil, strict.At(fmt.Sprintf("operators[%d]", i), err)
		}
	}
	return chain, nil
}
