// Package load tests a service. It has a plan played, here or on a Ray cluster, once or at rising rates, and judges the results.
//
// Package visit does the sending, and package results the sums.
//
// It serves the deviceflow command, and its names may change in any release.
package load

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/results"
	"github.com/simdc/deviceflow/sim/load/visit"
)

// A Test is a plan, and what to make of its results. Errors in it name the field at fault, in the form of a key.
type Test struct {
	visit.Plan
	Gate
	// Find, if set, is a condition. The test then looks for the highest rate at which it holds and the service keeps up.
	// The strategy's rate is the first that is tried, and Over, if set, is the length of each trial.
	Find string
	// Ray, if set, is the address of a Ray dashboard. The cluster's nodes then share the plan.
	Ray string

	// Results, if set, is the path of a file that gets a line for each request.
	Results string
	// Progress, if set, is called ten times a second.
	Progress func(Progress)
	// Note, if set, is called with each sentence that the user should read before anything is sent.
	Note func(string)
	// Log gets the news of Ray's jobs. It may be nil.
	Log *slog.Logger

	// delegate, if set, returns who is to play a plan in place of the run that has been prepared from it.
	delegate func(visit.Plan, *visit.Run) (player, error)
}

// Progress is how far a test, or a trial of a search, has got.
type Progress struct {
	results.Progress
	Done, Total int // visits or, where their number is not known, milliseconds
	// TrialRate is zero except in a search.
	TrialRate float64
}

// Run carries the test out. If ctx ends first, it sums up what has been done.
// If only the results file fails, it returns both the summary and the error.
func (t Test) Run(ctx context.Context) (*results.Summary, error) {
	var search *search
	if t.Find != "" {
		var err error
		if search, err = newSearch(&t); err != nil {
			return nil, err
		}
		t.Plan = search.firstPlan()
	}
	if err := t.checkBaselineIsKept(); err != nil {
		return nil, err
	}
	judge, err := t.compile("")
	if err != nil {
		return nil, err
	}
	run, err := visit.Prepare(ctx, t.Plan)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	if err := cmp.Or(judge.checkSteps(namedSteps(run)), search.checkSteps(namedSteps(run))); err != nil {
		return nil, err
	}

	if t.Note != nil {
		for _, note := range slices.Concat(t.Strategy.Readings(), run.Notes) {
			t.Note(note)
		}
	}
	if t.Ray != "" {
		cluster, err := startCluster(ctx, t.Ray, cmp.Or(t.Log, slog.New(slog.DiscardHandler)))
		if err != nil {
			return nil, err
		}
		defer cluster.close()
		t.delegate = cluster.prepare
	}
	var summary *results.Summary
	if search != nil {
		summary, err = search.run(ctx)
	} else {
		summary, err = t.play(ctx, run)
	}
	if summary != nil {
		judge.apply(summary)
	}
	return summary, err
}

// checkBaselineIsKept refuses to write the results over the baseline, which a failed test would otherwise replace.
func (t *Test) checkBaselineIsKept() error {
	written, err := os.Stat(t.Results)
	if err != nil {
		return nil //nolint:nilerr // There is no such file yet, or creating it will give the error.
	}
	for _, path := range t.Baseline {
		if baseline, err := os.Stat(path); err == nil && os.SameFile(baseline, written) {
			return strict.Errorf("results", "%s is the baseline; write to another file, and move it there if the test passes", path)
		}
	}
	return nil
}

// namedSteps returns the steps of a scenario, and none for a plain URL.
func namedSteps(run *visit.Run) []string {
	return slices.DeleteFunc(slices.Clone(run.Steps), func(name string) bool { return name == "" })
}
