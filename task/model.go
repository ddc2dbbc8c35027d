package task

import (
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/operator"
)

// checkModel checks the model, and that the operators, the fleet and the cloud suit its kind.
func (t *Task) checkModel() error {
	if err := t.Model.Check(); err != nil {
		return strict.At("model", err)
	}
	if !t.Model.Dense() {
		if t.Cloud.Aggregate.Run != nil {
			return strict.Errorf("cloud.aggregate.run", "needs a model of tensors, as in model: {run: [python3, model.py]}")
		}
		return nil
	}
	if i := slices.IndexFunc(t.Fleet, func(e Entry) bool { return e.usesPhones() }); i >= 0 {
		return strict.Errorf(EntryKey(i), "phones cannot train a model of tensors; give the grade their speed with times or profiles")
	}
	switch {
	case t.TrainsBuiltIn():
		return strict.Errorf("operators", "%s trains only the built-in model, and the task has one of its own", operator.LogisticRegression)
	case !t.HasPrograms():
		return strict.Errorf("operators", "need a program that trains the model, as in [{run: [python3, model.py]}]")
	case t.Cloud.Format != "":
		return strict.Errorf("cloud.format", "is for sparse updates; tensors always travel as safetensors")
	}
	return nil
}

// TrainsBuiltIn reports whether an operator is the built-in logistic regression.
func (t *Task) TrainsBuiltIn() bool {
	return slices.ContainsFunc(t.Operators, func(op operator.Spec) bool { return op.Is(operator.LogisticRegression) })
}

// HasPrograms reports whether an operator is a program of the user's.
func (t *Task) HasPrograms() bool {
	return slices.ContainsFunc(t.Operators, func(op operator.Spec) bool { return len(op.Run) > 0 })
}

// MessageFormat returns the format in which devices send their results.
func (t *Task) MessageFormat() aggregator.Format {
	if t.Model.Dense() {
		return aggregator.Safetensors
	}
	return t.Cloud.FormatOrDefault()
}

// HeldOut returns the held-out rows of each dataset that has any, by its name.
func (d *Data) HeldOut() map[string]*operator.Rows {
	heldOut := map[string]*operator.Rows{}
	var seen []string // Test has the datasets in the order in which the grades first use them.
	for _, g := range d.Grades {
		if slices.Contains(seen, g.Dataset) || len(seen) == len(d.Test) {
			continue
		}
		if rows := d.Test[len(seen)]; rows.Len() > 0 {
			heldOut[g.Dataset] = rows
		}
		seen = append(seen, g.Dataset)
	}
	return heldOut
}
