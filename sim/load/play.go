package load

import (
	"context"
	"sync"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/results"
	"github.com/simdc/deviceflow/sim/load/visit"
)

const (
	// progressInterval is how often a test reports its progress.
	progressInterval = 100 * time.Millisecond
	// A player is told of the start this long before it, so that getting ready does not make the first visits late.
	localNotice, clusterNotice = 10 * time.Millisecond, 250 * time.Millisecond
)

// A player carries out one run, as [visit.Run.Play] does.
type player interface {
	Play(ctx context.Context, start time.Time, record func(*visit.Result)) (visit.Ending, error)
}

// play has a run played, and sums it up. It returns both a summary and an error if only the results file fails.
func (t *Test) play(ctx context.Context, run *visit.Run) (_ *results.Summary, err error) {
	var p player = run
	if t.delegate != nil {
		if p, err = t.delegate(t.Plan, run); err != nil {
			return nil, err
		}
	}
	var file *journal.Writer
	if t.Results != "" {
		if file, err = journal.Create(t.Results); err != nil {
			return nil, strict.At("results", err)
		}
	}
	plan := t.describe(run, p)
	recorder := results.NewRecorder(plan, file)
	stopReporting := t.reportProgress(plan, recorder)

	played, err := p.Play(ctx, plan.Start, func(r *visit.Result) {
		entry := entryOf(run, r)
		recorder.Add(&entry)
	})
	ending := results.Ending{RateEnded: played.RateEnded && t.Over == 0, ServiceBound: played.ServiceBound > played.SenderBound}
	if err != nil {
		ending.Error = sheet.Plain(err.Error())
	} else if !plan.FlatOut {
		select { // The plan may end with stages in which nothing is sent.
		case <-time.After(time.Until(plan.Start.Add(plan.Length()))):
		case <-ctx.Done():
		}
	}
	ending.Interrupted = ctx.Err() != nil
	stopReporting()
	return recorder.Finish(ending), file.Close()
}

// describe returns the plan of a run that p is about to play.
func (t *Test) describe(run *visit.Run, p player) results.Plan {
	plan := results.Plan{
		Title: "Load test of " + run.Name, Description: run.Describe(), Start: time.Now().Add(localNotice),
		Visits: run.Total, Seconds: run.Length.Seconds(), Steps: namedSteps(run),
		FlatOut: t.FlatOut, MaxLatenessMillis: run.Plan.MaxLateness.Seconds() * 1000, Connections: run.Plan.Connections, MaxRate: t.MaxRate,
	}
	if t.Over > 0 && t.Messages == run.Plan.Messages { // The messages may run out before the time does.
		plan.Seconds = 0
	}
	if t.Over > 0 && t.FlatOut {
		plan.Visits = 0
	}
	if c, ok := p.(*cluster); ok {
		plan.Description += " " + c.describe()
		plan.Start = time.Now().Add(clusterNotice)
	}
	return plan
}

// reportProgress calls the test's Progress, if it has one, until stop is called.
func (t *Test) reportProgress(plan results.Plan, recorder *results.Recorder) (stop func()) {
	if t.Progress == nil {
		return func() {}
	}
	stopped := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		ticks := time.Tick(progressInterval)
		for {
			select {
			case <-stopped:
				return
			case <-ticks:
			}
			p := Progress{Progress: recorder.Progress(), Total: plan.Visits}
			p.Done = p.Settled
			if plan.Visits == 0 {
				p.Done, p.Total = int(time.Since(plan.Start).Milliseconds()), int(t.Over.Milliseconds())
			}
			t.Progress(p)
		}
	})
	return func() {
		close(stopped)
		reporter.Wait()
	}
}

var fates = [...]dispatcher.Fate{
	visit.OK: dispatcher.Delivered, visit.Failed: dispatcher.Failed, visit.TimedOut: dispatcher.Failed,
	visit.Unanswered: dispatcher.Abandoned, visit.Dropped: dispatcher.Dropped, visit.Abandoned: dispatcher.Abandoned,
}

// entryOf returns a result as a line of a results file.
func entryOf(run *visit.Run, r *visit.Result) journal.Entry {
	e := journal.Entry{
		Format: journal.ResultsFormat, Flow: run.Plan.Flow, Number: r.Visit, Round: r.Round + 1,
		Received: r.Planned, Due: r.Due, Sent: r.Sent, Done: r.Done, Waited: r.Waited,
		Fate: fates[r.Outcome].String(), Status: r.HTTP, Step: run.Steps[r.Step],
	}
	if r.Outcome.Left() {
		e.Attempts = r.Attempt
	}
	if r.Retried {
		e.Fate = dispatcher.Retry.String()
	}
	if r.HTTP == 0 {
		e.Code = r.Status
	}
	if r.Outcome == visit.TimedOut { // A report knows a time-out by these words, and by its having no status.
		e.Status, e.Code, e.Error = 0, "", "no whole answer came in time"
	} else if r.Reason != "" {
		e.Error = sheet.Plain(r.Reason)
	}
	switch {
	case r.First && r.Last:
	case r.First:
		e.Part = journal.FirstPart
	case r.Last && r.AfterFailure:
		e.Part = journal.LastAfterFailure
	case r.Last:
		e.Part = journal.LastPart
	default:
		e.Part = journal.MiddlePart
	}
	return e
}
