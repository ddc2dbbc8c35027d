package cloud

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
	"github.com/simdc/deviceflow/task"
)

// A Definition knows what a task's weights mean: it gives the first model, and scores any.
// It asks the task's model program, or else takes the weights for logistic regression.
type Definition struct {
	task  *task.Task
	env   operator.Env
	files *tensor.Folder
	// program is nil unless the model is dense.
	program *operator.ModelProgram
}

// NewDefinition returns the definition of a task's model, which must be closed. It keeps files in scratch, which the
// caller then removes. stderr gets the error output of programs, and may be nil. No program is started yet.
func NewDefinition(t *task.Task, scratch string, stderr io.Writer) (_ *Definition, err error) {
	if err := t.CheckModelPrograms(); err != nil {
		return nil, t.Locate(err)
	}
	d := &Definition{task: t, env: operator.Env{Dir: t.Dir, Stderr: stderr, Virtual: t.Clock == task.Virtual}}
	if d.files, err = tensor.NewFolder(filepath.Join(scratch, "tensors")); err != nil || !t.Model.Dense() {
		return d, err
	}
	if d.env.Workspace, err = operator.NewWorkspace(d.files); err != nil {
		return nil, err
	}
	d.program = operator.NewModelProgram(t.Model, d.env)
	return d, nil
}

// Env returns the environment of the task's operators on this machine.
func (d *Definition) Env() operator.Env { return d.env }

// Files returns the folder for the model's tensors, and for an optimizer's state.
func (d *Definition) Files() *tensor.Folder { return d.files }

// First returns the model of version 0.
func (d *Definition) First(ctx context.Context) (*operator.Model, error) {
	if d.program == nil {
		return &operator.Model{Weights: make([]float32, d.task.ModelSize)}, nil
	}
	model, err := d.program.Init(ctx, d.task.Seed)
	if err != nil {
		return nil, fmt.Errorf("the model's program gave no first weights: %w", err)
	}
	return model, nil
}

// Score scores a model on the held-out rows.
func (d *Definition) Score(ctx context.Context, round int, model *operator.Model, data *task.Data) (aggregator.Score, error) {
	if d.program == nil {
		return aggregator.Evaluate(model, data.Test...), nil
	}
	metrics, err := d.program.Evaluate(ctx, round, model, data.HeldOut())
	if err != nil {
		return aggregator.Score{}, fmt.Errorf("the model's program did not score version %d: %w", model.Version, err)
	}
	return aggregator.Named(metrics), nil
}

// ServerProgram returns the program that makes each model under a rule, or nil if an optimizer does.
func (d *Definition) ServerProgram(rule aggregator.Rule) *operator.ModelProgram {
	if rule.Run == nil {
		return nil
	}
	return operator.NewModelProgram(operator.ModelSpec{Run: rule.Run, Timeout: rule.Timeout}, d.env)
}

// Close ends the model's program.
func (d *Definition) Close() {
	if d.program != nil {
		d.program.Close()
	}
}
