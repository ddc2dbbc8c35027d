package runner

import (
	"cmp"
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

// epoch is when the virtual clock starts: a Thursday, at midnight.
var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// pageLetters is how many letters of one instant are appended together.
const pageLetters = 256

// A virtualLink is the flow's dispatcher and the aggregator, with no sockets and no waiting.
type virtualLink struct {
	clock      time.Time
	shelf      shelf.Shelf
	dispatcher *dispatcher.Virtual
	aggregator *aggregator.Aggregator
	every      time.Duration // of the aggregator's timer
	ticked     time.Duration // when that last fired, from the epoch

	page    shelf.Draft
	bodies  *spool // the shelf holds only their tickets
	refused error
}

func (r *Runner) openVirtualLink(ctx context.Context, f flow.Flow, elapsed time.Duration) (_ *virtualLink, err error) {
	v := &virtualLink{
		clock: epoch.Add(elapsed), ticked: elapsed, aggregator: r.aggregator, every: time.Duration(r.task.Cloud.Aggregate.Every),
		bodies: &spool{path: filepath.Join(r.scratch, "bodies"), room: spoolRoom},
	}
	r.Defer(v.bodies.close)
	if v.shelf, err = memory.NewWithClock(v.now).Shelf(ctx, f.ID); err != nil {
		return nil, err
	}
	config := dispatcher.Config{Strategy: r.strategy, Round: f.Round, Seed: *f.Seed, MaxRate: f.MaxRate, Slots: 4096, Repeats: 4096}
	core, err := dispatcher.NewCore(ctx, dispatcher.Options{Flow: f.ID, Source: v.shelf, Log: r.log}, config, v.clock)
	if err != nil {
		return nil, err
	}
	v.dispatcher, err = dispatcher.NewVirtual(ctx, core, v.shelf,
		func(job *dispatcher.Job) dispatcher.Outcome { return v.deliver(ctx, job.Message) })
	r.fleet.InOrder = true
	return v, err
}

func (v *virtualLink) now() time.Time { return v.clock }

func (v *virtualLink) deliver(ctx context.Context, m *shelf.Message) dispatcher.Outcome {
	body, err := v.bodies.get(m.Body)
	if err == nil {
		_, err = v.aggregator.Receive(ctx, body)
	}
	if err != nil {
		v.refused = cmp.Or(v.refused, err)
		return dispatcher.Outcome{Fate: dispatcher.Failed, Err: err}
	}
	return dispatcher.Outcome{Fate: dispatcher.Delivered}
}

func (v *virtualLink) refusal(context.Context) error { return v.refused }

func (v *virtualLink) carry(ctx context.Context, produce producer) error {
	began := v.clock
	err := produce(ctx, func(l *fleet.Message) error {
		if at := began.Add(l.After); at.After(v.clock) || v.page.Count == pageLetters {
			if err := cmp.Or(v.shelve(ctx), v.advance(ctx, at)); err != nil {
				return err
			}
		}
		ticket, err := v.bodies.put(l.Body)
		m := shelf.Message{Key: []byte(l.Key), Device: []byte(l.Device), Body: ticket[:], Size: int64(len(l.Body))}
		v.page = shelf.Draft{Data: m.Encode(v.page.Data), Count: v.page.Count + 1, Weight: v.page.Weight + m.Weight()}
		return err
	})
	if err != nil {
		return err
	}
	return v.shelve(ctx)
}

// shelve appends the letters that have gathered, and lets go of those that may leave at once.
func (v *virtualLink) shelve(ctx context.Context) error {
	if v.page.Count == 0 {
		return nil
	}
	if _, err := v.shelf.Append(ctx, &shelf.Batch{Drafts: []shelf.Draft{v.page}}); err != nil {
		return err
	}
	v.page = shelf.Draft{Data: v.page.Data[:0]}
	v.dispatcher.Appended()
	if _, err := v.dispatcher.Settle(ctx, v.clock); err != nil {
		return err
	}
	_, err := v.status(ctx)
	return err
}

// status also empties the spool, when no message needs it.
func (v *virtualLink) status(ctx context.Context) (dispatcher.Status, error) {
	status, err := v.dispatcher.Status(ctx, v.clock)
	if err == nil && status.Empty() {
		v.bodies.clear()
	}
	return status, err
}

func (v *virtualLink) closeRound(ctx context.Context) error {
	return v.after(ctx, v.dispatcher.Close(ctx, v.clock))
}

func (v *virtualLink) flush(ctx context.Context) error {
	return v.after(ctx, v.dispatcher.Flush(ctx, v.clock))
}

// after gives a command its effect.
func (v *virtualLink) after(ctx context.Context, err error) error {
	if err = cmp.Or(err, v.dispatcher.Store(ctx)); err == nil {
		_, err = v.dispatcher.Settle(ctx, v.clock)
	}
	return err
}

// step moves the clock to the next event and carries that out, if it comes before limit, which may be zero.
// Messages that are due at a tick of the aggregator's timer come before the tick.
func (v *virtualLink) step(ctx context.Context, wake, limit time.Time) (next time.Time, moved bool, err error) {
	at, ticking := wake, false
	if v.every > 0 && v.aggregator.Status().Waiting > 0 {
		from := max(v.clock.Sub(epoch), v.ticked+1)
		if tick := epoch.Add((from + v.every - 1) / v.every * v.every); wake.IsZero() || tick.Before(wake) {
			at, ticking = tick, true
		}
	}
	if at.IsZero() || !limit.IsZero() && !at.Before(limit) {
		return wake, false, nil
	}
	if v.clock = at; ticking {
		v.ticked = at.Sub(epoch)
		v.aggregator.Aggregate()
		return wake, true, nil
	}
	next, err = v.dispatcher.Settle(ctx, at)
	return next, err == nil, cmp.Or(err, ctx.Err())
}

// advance sets the clock forward to a time, with all that happens before it.
func (v *virtualLink) advance(ctx context.Context, to time.Time) error {
	wake, err := v.dispatcher.Settle(ctx, v.clock)
	for moved := true; moved && err == nil; {
		wake, moved, err = v.step(ctx, wake, to)
	}
	v.clock = to
	return err
}

func (v *virtualLink) wait(ctx context.Context, _ time.Duration) error {
	before := v.aggregator.Status().Version
	wake, err := v.dispatcher.Settle(ctx, v.clock)
	for steps := 0; err == nil; steps++ {
		var moved bool
		if wake, moved, err = v.step(ctx, wake, time.Time{}); err == nil && !moved && steps == 0 {
			return errors.New("messages remain that the strategy will never release")
		}
		// With its last message gone, the flow has settled: the caller must see that before any tick.
		if v.aggregator.Status().Version != before || wake.IsZero() {
			break
		}
	}
	return err
}
