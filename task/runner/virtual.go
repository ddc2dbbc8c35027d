package runner

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
)

// epoch is when the virtual clock starts. It is fixed, so that strategies which follow the calendar give the same
// result in every run.
var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// pageMessages is how many messages of one instant are appended to the shelf together.
const pageMessages = 256

// messagesPerCommit is how many messages the dispatcher may deliver before it must commit, which frees their memory.
const messagesPerCommit = 4096

// A virtualPipeline is the [pipeline] of the virtual clock. It calls the flow's dispatcher and the aggregator
// directly, with no sockets, and moves its clock from one event to the next in place of waiting.
type virtualPipeline struct {
	clock      time.Time
	shelf      shelf.Shelf
	bodies     *bodyStore
	dispatcher *dispatcher.Virtual
	aggregator *aggregator.Aggregator

	// tickInterval is the period of the aggregator's timer, or zero if it has none.
	tickInterval time.Duration
	// lastTick is when that timer last fired, counted from the epoch.
	lastTick time.Duration

	// page has the messages that have not been appended yet.
	page shelf.Draft
	// firstFailure says why the first message that failed did so.
	firstFailure error
}

// openVirtualPipeline starts the clock at elapsed, which is not zero if the run resumes another.
func (r *Runner) openVirtualPipeline(ctx context.Context, f flow.Flow, elapsed time.Duration) (_ *virtualPipeline, err error) {
	v := &virtualPipeline{
		clock:        epoch.Add(elapsed),
		aggregator:   r.aggregator,
		tickInterval: time.Duration(r.task.Cloud.Aggregate.Every),
		lastTick:     elapsed,
	}
	if v.bodies, err = openBodyStore(filepath.Join(r.scratch, "bodies"), inlineBudget); err != nil {
		return nil, err
	}
	r.Defer(v.bodies.close)
	if v.shelf, err = memory.NewWithClock(v.now).Shelf(ctx, f.ID); err != nil {
		return nil, err
	}
	config := dispatcher.Config{
		Strategy: r.strategy, Round: f.Round, Seed: *f.Seed, MaxRate: f.MaxRate,
		MaxInFlight: messagesPerCommit, Repeats: messagesPerCommit,
	}
	core, err := dispatcher.NewCore(ctx, dispatcher.Options{Flow: f.ID, Source: v.shelf, Log: r.log}, config, v.clock)
	if err != nil {
		return nil, err
	}
	deliver := func(job *dispatcher.Job) dispatcher.Outcome { return v.deliver(ctx, job.Message) }
	if v.dispatcher, err = dispatcher.NewVirtual(ctx, core, v.shelf, deliver); err != nil {
		return nil, err
	}
	r.fleet.InOrder = true // The clock cannot go back, so the messages must come in the order of their times.
	return v, nil
}

func (v *virtualPipeline) now() time.Time { return v.clock }

// deliver hands a message to the aggregator.
func (v *virtualPipeline) deliver(ctx context.Context, m *shelf.Message) dispatcher.Outcome {
	err := v.bodies.deliver(ctx, m, v.aggregator)
	if err == nil {
		return dispatcher.Outcome{Fate: dispatcher.Delivered}
	}
	if v.firstFailure == nil {
		v.firstFailure = err
	}
	return dispatcher.Outcome{Fate: dispatcher.Failed, Err: err}
}

func (v *virtualPipeline) describeFailure(context.Context) error { return v.firstFailure }

func (v *virtualPipeline) carry(ctx context.Context, produce producer) error {
	began := v.clock
	err := produce(ctx, func(sent *fleet.Message) error { return v.receive(ctx, sent, began.Add(sent.After)) })
	if err != nil {
		return err
	}
	return v.appendPage(ctx)
}

// receive adds a device's message to the page of the instant at which it is sent.
func (v *virtualPipeline) receive(ctx context.Context, sent *fleet.Message, at time.Time) error {
	if at.After(v.clock) || v.page.Count == pageMessages {
		if err := v.appendPage(ctx); err != nil {
			return err
		}
		if err := v.advance(ctx, at); err != nil {
			return err
		}
	}
	m := shelf.Message{Key: []byte(sent.Key), Device: []byte(sent.Device)}
	if err := v.bodies.attach(ctx, &m, sent); err != nil {
		return err
	}
	v.page.Data = m.Encode(v.page.Data)
	v.page.Count++
	v.page.Weight += m.Weight()
	return nil
}

// appendPage puts the messages that have gathered on the shelf, and delivers those that may leave at once.
func (v *virtualPipeline) appendPage(ctx context.Context) error {
	if v.page.Count == 0 {
		return nil
	}
	if _, err := v.shelf.Append(ctx, &shelf.Batch{Drafts: []shelf.Draft{v.page}}); err != nil {
		return err
	}
	v.page = shelf.Draft{Data: v.page.Data[:0]}
	v.dispatcher.Appended()
	if _, err := v.dispatcher.RunDue(ctx, v.clock); err != nil {
		return err
	}
	_, err := v.status(ctx) // This call is for its effect: it frees the bodies if all have been delivered.
	return err
}

// status also frees the stored bodies, if the shelf is empty.
func (v *virtualPipeline) status(ctx context.Context) (dispatcher.Status, error) {
	status, err := v.dispatcher.Status(ctx, v.clock)
	if err == nil && status.Empty() {
		err = v.bodies.clear(ctx)
	}
	return status, err
}

func (v *virtualPipeline) closeRound(ctx context.Context) error {
	if err := v.dispatcher.CloseRound(ctx, v.clock); err != nil {
		return err
	}
	return v.applyCommand(ctx)
}

func (v *virtualPipeline) flush(ctx context.Context) error {
	if err := v.dispatcher.Flush(ctx, v.clock); err != nil {
		return err
	}
	return v.applyCommand(ctx)
}

// applyCommand gives the dispatcher's last command its effect: it commits, and delivers what has become due.
func (v *virtualPipeline) applyCommand(ctx context.Context) error {
	if err := v.dispatcher.Commit(ctx); err != nil {
		return err
	}
	_, err := v.dispatcher.RunDue(ctx, v.clock)
	return err
}

// nextTick returns when the aggregator's timer will next make a model, or the zero time if nothing waits for it.
func (v *virtualPipeline) nextTick() time.Time {
	if v.tickInterval <= 0 || v.aggregator.Status().Waiting == 0 {
		return time.Time{}
	}
	earliest := max(v.clock.Sub(epoch), v.lastTick+1)         // The last tick must not fire again.
	ticks := (earliest + v.tickInterval - 1) / v.tickInterval // This rounds up.
	return epoch.Add(ticks * v.tickInterval)
}

// step moves the clock to the next event and carries that event out. An event is a tick of the aggregator's timer, or
// the instant wakeAt, at which the dispatcher has work. At the same instant, the dispatcher goes first.
//
// step does not move if there is no event before limit. A zero wakeAt or limit means that there is none.
// It returns the dispatcher's new time to wake.
func (v *virtualPipeline) step(ctx context.Context, wakeAt, limit time.Time) (nextWake time.Time, moved bool, err error) {
	tick := v.nextTick()
	tickIsNext := !tick.IsZero() && (wakeAt.IsZero() || tick.Before(wakeAt))
	at := wakeAt
	if tickIsNext {
		at = tick
	}
	pastLimit := !limit.IsZero() && !at.Before(limit)
	if at.IsZero() || pastLimit {
		return wakeAt, false, nil
	}

	v.clock = at
	if tickIsNext {
		v.lastTick = at.Sub(epoch)
		v.aggregator.Aggregate()
		return wakeAt, true, nil
	}
	if nextWake, err = v.dispatcher.RunDue(ctx, at); err != nil {
		return nextWake, false, err
	}
	return nextWake, true, ctx.Err()
}

// advance sets the clock forward to a time, and carries out all events before that time.
func (v *virtualPipeline) advance(ctx context.Context, to time.Time) error {
	wakeAt, err := v.dispatcher.RunDue(ctx, v.clock)
	moved := true
	for moved && err == nil {
		wakeAt, moved, err = v.step(ctx, wakeAt, to)
	}
	v.clock = to
	return err
}

// wait carries out events until there is a new model, or the dispatcher has nothing more to do.
func (v *virtualPipeline) wait(ctx context.Context, _ time.Duration) error {
	version := v.aggregator.Status().Version
	wakeAt, err := v.dispatcher.RunDue(ctx, v.clock)
	if err != nil {
		return err
	}
	wakeAt, moved, err := v.step(ctx, wakeAt, time.Time{})
	if err == nil && !moved {
		return errors.New("messages remain that the strategy will never release")
	}
	// A zero wakeAt means that the last message has gone. The caller must see that before any further tick.
	for err == nil && !wakeAt.IsZero() && v.aggregator.Status().Version == version {
		wakeAt, _, err = v.step(ctx, wakeAt, time.Time{})
	}
	return err
}
