// Package load tests a service with the traffic that a strategy describes, and sums up what came of it.
//
// It serves the deviceflow command, and its names may change in any release.
package load

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/visit"
)

// A Test is a plan, and what to make of its results.
type Test struct {
	visit.Plan
	// Expect lists conditions on the summary that must hold.
	Expect []string
	// Results, if set, is the path of a file that gets a line for each message.
	Results string
	// Progress, if set, is called ten times a second.
	Progress func(Progress)
}

// Progress is how far a test has got.
type Progress struct {
	Done, Total int // messages or, where their number is not known, milliseconds
	OK, Errors  int
	P99         time.Duration
}

// Run carries the test out. If ctx ends first, it sums up what has been done.
func (t Test) Run(ctx context.Context) (*Summary, error) {
	expectations, err := compileExpectations(t.Expect)
	if err != nil {
		return nil, err
	}
	run, err := visit.Prepare(ctx, t.Plan)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	t.Plan = run.Plan
	var results *journal.Writer
	if t.Results != "" {
		if results, err = journal.Create(t.Results); err != nil {
			return nil, strict.At("results", err)
		}
	}
	var mu sync.Mutex
	start := time.Now()
	tally, shown := newTally(start, run.Length, run.Total), start
	ending, err := run.Play(ctx, start, func(r *visit.Result) {
		e := entryOf(t.Flow, r)
		mu.Lock()
		defer mu.Unlock()
		if results != nil {
			results.Write(&e)
		}
		tally.add(&e)
		if t.Progress != nil && r.Done.Sub(shown) > 100*time.Millisecond {
			shown = r.Done
			t.Progress(Progress{Done: tally.settled, Total: run.Total, OK: tally.ok, Errors: tally.errors, P99: tally.latency.at(99)})
		}
	})
	if err := errors.Join(err, results.Close()); err != nil {
		return nil, err
	}

	summary := tally.summary()
	summary.Title = "Load test of " + run.Name
	summary.Plan = run.Describe()
	summary.Planned = run.Total
	summary.Interrupted = ctx.Err() != nil
	if t.FlatOut {
		summary.Lateness, summary.PlannedRate = nil, 0
	}
	if t.Over > 0 && (t.FlatOut || ending.RateEnded) { // the user gave a time, and the total was only a bound
		summary.Planned = tally.settled
	}
	summary.judge(&t, &bottleneckMonitor{ending.ServiceBound, ending.SenderBound}, expectations)
	return summary, nil
}

func entryOf(flow string, r *visit.Result) journal.Entry {
	e := journal.Entry{
		Format: 1, Flow: flow, Number: r.Visit, Round: r.Round + 1, Received: r.Planned, Due: r.Due, Sent: r.Sent, Done: r.Done,
		Attempts: 1, Status: r.HTTP,
		Fate: [...]string{"delivered", "failed", "failed", "abandoned", "dropped", "abandoned"}[r.Outcome],
	}
	switch {
	case !r.Outcome.Left():
		e.Attempts = 0
	case r.Status == "":
		e.Error = r.Reason
	case r.HTTP == 0 && r.Outcome == visit.OK:
		e.Status = 200
	case r.HTTP == 0:
		e.Error = "gRPC status " + r.Status
	}
	return e
}

// A bottleneckMonitor has the times for which the service and the sender held a test up.
type bottleneckMonitor struct{ service, sender time.Duration }
