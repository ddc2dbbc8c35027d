package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/internal/agenda"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// A roundRun is a round under way. It decides when devices are selected, and when the round closes.
type roundRun struct {
	*Runner
	number int
	// cloudEnds says whether the cloud has ended the round.
	cloudEnds condition

	// started says that the round has devices at work. Until then it waits for one to be idle and online.
	started bool
	// deadline is when the round closes at the latest, or [agenda.Never].
	deadline time.Duration
	// flowOpen says that devices have been selected since the flow's own round was last closed.
	flowOpen bool
}

// A condition says whether the cloud has ended a round. If it has not, and is to blame, problem says why.
type condition func(ctx context.Context, now *totals) (over bool, problem error)

func (r *Runner) newRoundRun(number int, before totals) *roundRun {
	run := &roundRun{Runner: r, number: number, deadline: agenda.Never}
	switch {
	case r.aggregator != nil:
		run.cloudEnds = run.builtInCloudEnds
	case r.model == nil: // The user's service has no model to wait for.
		run.cloudEnds = func(_ context.Context, now *totals) (bool, error) { return now.settled(), nil }
	default:
		run.cloudEnds = r.serviceRoundEnd(before)
	}
	return run
}

// step is the round's [step].
func (run *roundRun) step(ctx context.Context, now *totals) (next, error) {
	if run.elapsed() >= fleet.Horizon {
		return next{}, errors.New("a hundred years have passed on the task's clock; give its times and delays a max")
	}
	turns := run.ledger.catchUp()
	if run.ledger.ended() {
		return next{over: true}, nil
	}
	if run.elapsed() >= run.deadline {
		run.aggregator.CloseRound(run.number)
		return next{over: true}, nil
	}

	refills := run.task.Select.Refills()
	if !run.started || refills {
		if selected, err := run.selectDevices(ctx, turns); selected || err != nil {
			return next{again: true}, err
		}
	}
	if !run.started {
		return run.awaitDevices(ctx, now)
	}
	awaited, until := turns.own, min(run.deadline, turns.givesUp)
	if refills {
		awaited = turns.all
		if awaited.busy < run.task.Select.Devices() {
			until = min(until, run.ledger.nextChange())
		}
	}
	if run.flowOpen && awaited.unreported == 0 {
		return next{again: true}, run.closeFlowRound(ctx)
	}
	if run.flowOpen && !run.task.RoundsOverlap() {
		return next{until: until, stage: Playing}, nil
	}

	now.exhausted = run.isExhausted(awaited, now)
	result := next{until: until, stage: Releasing}
	if run.flowOpen {
		result.stage = Playing
	}
	result.over, result.problem = run.cloudEnds(ctx, now)
	return result, nil
}

// selectDevices sets devices to work, and reports whether there were any. Before that, the turns stood as given.
func (run *roundRun) selectDevices(ctx context.Context, turns standing) (bool, error) {
	if !run.started && run.elapsed() >= run.timeLimit() {
		return false, errOutOfTime
	}
	if !run.started && run.aggregator != nil && !run.task.RoundsOverlap() {
		run.model, _ = run.aggregator.State() // Late updates may have made a model while no device was idle.
	}
	b := run.ledger.selectDevices(run.model)
	if !run.started && (len(b.turns) > 0 || run.task.Select.Refills() && turns.all.busy > 0) {
		run.started = true
		run.flowOpen = true
		if deadline := run.task.Cloud.Aggregate.Deadline; deadline > 0 {
			run.deadline = run.elapsed() + time.Duration(deadline)
		}
	}
	if len(b.turns) == 0 {
		return false, nil
	}
	run.flowOpen = true
	run.progress.selected(b)
	return true, run.pipeline.start(ctx, b)
}

// awaitDevices is the step of a round in which no device has been idle and online so far.
func (run *roundRun) awaitDevices(ctx context.Context, now *totals) (next, error) {
	turns, changes := run.ledger.catchUp(), run.ledger.nextChange()
	switch {
	case run.ledger.ended(), run.ledger.hasIdleDevices():
		return next{again: true}, nil
	case turns.all.busy == 0 && changes == agenda.Never:
		return next{}, fmt.Errorf("at %.0f s no device is online, and by strategy.availability none will be again", run.elapsed().Seconds())
	case turns.all.unreported == 0 && now.flow.Shelved > 0 && now.onlyOpenRound():
		return next{again: true}, run.pipeline.closeRound(ctx) // Only that lets the busy devices' messages go.
	}
	return next{until: min(turns.givesUp, changes, run.timeLimit()), stage: Selecting}, nil
}

// isExhausted reports whether none of the awaited turns can bring another update in this round.
func (run *roundRun) isExhausted(awaited workload, now *totals) bool {
	if !run.task.TracksDevices() {
		return now.onlyOpenRound()
	}
	leftForNextRound := run.strategy.Scheduled() && !run.flowOpen && awaited.lost == 0 && now.onlyOpenRound()
	return awaited.busy == 0 || leftForNextRound
}

// builtInCloudEnds is the [condition] of the built-in cloud: there is a newer model, or none can come.
func (run *roundRun) builtInCloudEnds(_ context.Context, now *totals) (bool, error) {
	rule := run.task.Cloud.Aggregate
	if now.settled() && rule.Samples == 0 && rule.Every == 0 {
		run.aggregator.Aggregate()
	}
	cloud := run.aggregator.Status()
	timerWillAggregate := rule.Every != 0 && cloud.Waiting != 0
	return cloud.Version != run.model.Version || now.settled() && !timerWillAggregate, nil
}

func (run *roundRun) closeFlowRound(ctx context.Context) error {
	run.flowOpen = false
	if run.number == 1 {
		run.result.Closed = run.pipeline.now()
	}
	return run.pipeline.closeRound(ctx)
}

// modelWithoutClosing returns the built-in cloud's state at the end of a round that the ledger has no model for.
// Where rounds overlap, such a round has made none, and a newer one belongs to the next.
func (r *Runner) modelWithoutClosing() (*operator.Model, aggregator.Counts) {
	if r.task.RoundsOverlap() {
		return r.model, r.cloudCounts
	}
	return r.aggregator.State()
}
