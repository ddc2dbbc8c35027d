package load

import (
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/results"
)

// A Gate is what a run must meet besides its plan.
type Gate struct {
	// Expect lists conditions on the summary that must hold.
	Expect []string
	// Baseline lists the results files of an earlier run. No figure may be worse than theirs, beyond noise.
	Baseline []string
}

// Read sums up results files or journals as one, and judges them. It takes the lines of one flow, or of all if flow is empty.
func (g Gate) Read(flow string, paths ...string) (*results.Summary, error) {
	judge, err := g.compile(flow)
	if err != nil {
		return nil, err
	}
	summary, err := results.Read(flow, paths...)
	if err != nil {
		return nil, err
	}
	if err := judge.checkSteps(summary.StepNames()); err != nil {
		return nil, err
	}
	judge.apply(summary)
	return summary, nil
}

// A judge is a gate that has been checked, with its baseline read.
type judge struct {
	conditions []*results.Condition
	baseline   *results.Summary // may be nil
}

func (g Gate) compile(flow string) (j judge, err error) {
	for _, source := range g.Expect {
		condition, err := results.Compile(source)
		if err != nil {
			return j, strict.At("expect", err)
		}
		j.conditions = append(j.conditions, condition)
	}
	if len(g.Baseline) > 0 {
		if j.baseline, err = results.Read(flow, g.Baseline...); err != nil {
			return j, strict.Errorf("baseline", "cannot read the results of an earlier test: %w", err)
		}
	}
	return j, nil
}

func (j judge) checkSteps(steps []string) error {
	for _, condition := range j.conditions {
		if err := condition.CheckSteps(steps); err != nil {
			return strict.At("expect", err)
		}
	}
	return nil
}

func (j judge) apply(summary *results.Summary) {
	summary.Expect(j.conditions...)
	if j.baseline != nil {
		summary.Compare(j.baseline)
	}
}
