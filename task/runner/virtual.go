package runner

import (
	"context"
	"path/filepath"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/agenda"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
)

// epoch is when the virtual clock starts. It is fixed, so that strategies which follow the calendar give the same
// result in every run.
var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// The messages of one instant are appended to the shelf together, up to pageMessages of them. One of largeMessage
// bytes or more does not wait for others, so that its body is delivered while the processor's cache still has it.
const (
	pageMessages = 256
	largeMessage = 64 << 10
)

// messagesPerCommit is how many messages the dispatcher may deliver before it must commit, which frees their memory.
const messagesPerCommit = 4096

// A virtualPipeline is the [pipeline] of the virtual clock. It calls the flow's dispatcher and the aggregator
// directly, with no sockets, and moves its clock from one event to the next in place of waiting.
type virtualPipeline struct {
	runner     *Runner
	clock      time.Time
	shelf      shelf.Shelf
	bodies     *bodyStore
	dispatcher *dispatcher.Virtual

	// tickInterval is the period of the aggregator's timer, or zero if it has none.
	tickInterval time.Duration
	// lastTick is when that timer last fired, counted from the epoch.
	lastTick time.Duration

	// unplayed has the batches that have been started where rounds overlap. They are played only at playBy, when the
	// first of their devices is ready, so that devices which are selected one by one still share the machine's cores.
	unplayed []batch
	playBy   time.Duration
	// uploads has the messages of devices that have been played, until they reach the proxy.
	uploads agenda.Agenda[upload]

	// page has the messages that have not been appended yet.
	page shelf.Draft
	// shelved has the turn of each message in the page or on the shelf, and nil for one that has left.
	// The first is that of the message numbered firstShelved.
	shelved      []*turn
	firstShelved uint64
	// delivering is the turn of the message that the aggregator was last given.
	delivering *turn
	// firstFailure says why the first message that failed did so.
	firstFailure error
}

// An upload is a device's message on its way to the shelf.
type upload struct {
	turn    *turn
	bytes   int64
	message shelf.Message
}

// openVirtualPipeline starts the clock at elapsed, which is not zero if the run resumes another.
func (r *Runner) openVirtualPipeline(ctx context.Context, f flow.Flow, elapsed time.Duration) (_ *virtualPipeline, err error) {
	v := &virtualPipeline{
		runner:       r,
		clock:        epoch.Add(elapsed),
		tickInterval: time.Duration(r.task.Cloud.Aggregate.Every),
		lastTick:     elapsed,
		playBy:       agenda.Never,
	}
	if v.bodies, err = openBodyStore(filepath.Join(r.scratch, "bodies"), inlineBudget); err != nil {
		return nil, err
	}
	r.Defer(v.bodies.close)
	if v.shelf, err = memory.NewWithClock(v.now).Shelf(ctx, f.ID); err != nil {
		return nil, err
	}
	tail, err := v.shelf.Tail(ctx)
	if err != nil {
		return nil, err
	}
	v.firstShelved = tail.Next
	config := dispatcher.Config{
		Strategy: r.strategy, Round: f.Round, Seed: *f.Seed, MaxRate: f.MaxRate, ProfileOf: r.flowProfile,
		MaxInFlight: messagesPerCommit, Repeats: messagesPerCommit,
	}
	core, err := dispatcher.NewCore(ctx, dispatcher.Options{Flow: f.ID, Source: v.shelf, Log: r.log, Observe: v.observe}, config, v.clock)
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

func (v *virtualPipeline) stop() {}

// takeTurn returns the turn of a message that leaves the shelf.
func (v *virtualPipeline) takeTurn(m *shelf.Message) *turn {
	t := v.shelved[m.Number-v.firstShelved]
	v.shelved[m.Number-v.firstShelved] = nil
	for len(v.shelved) > 0 && v.shelved[0] == nil {
		v.shelved = v.shelved[1:]
		v.firstShelved++
	}
	return t
}

func (v *virtualPipeline) turnOf(aggregator.Receipt) *turn { return v.delivering }

// observe tells the ledger of a drop.
func (v *virtualPipeline) observe(result *dispatcher.Result) {
	if result.Fate == dispatcher.Dropped {
		v.bodies.discard(result.Message)
		v.runner.ledger.dropped(v.takeTurn(result.Message), result.Planned.Sub(result.Sent))
	}
}

// deliver hands a message to the aggregator.
func (v *virtualPipeline) deliver(ctx context.Context, m *shelf.Message) dispatcher.Outcome {
	v.delivering = v.takeTurn(m)
	err := v.bodies.deliver(ctx, m, v.runner.aggregator)
	if err == nil {
		return dispatcher.Outcome{Fate: dispatcher.Delivered}
	}
	if v.firstFailure == nil {
		v.firstFailure = err
	}
	return dispatcher.Outcome{Fate: dispatcher.Failed, Err: err}
}

func (v *virtualPipeline) describeFailure(context.Context) error { return v.firstFailure }

func (v *virtualPipeline) start(ctx context.Context, b batch) error {
	if !v.runner.task.RoundsOverlap() {
		// Nothing can end the round before all have reported, so the clock follows the devices as they are played.
		// An update can then be delivered as soon as it is made, and need not be kept.
		return v.play(ctx, b, v.advance)
	}
	v.playBy = min(v.playBy, b.turns[0].Ready)
	if last := len(v.unplayed) - 1; last >= 0 && v.unplayed[last].round == b.round {
		v.unplayed[last].devices = append(v.unplayed[last].devices, b.devices...)
		v.unplayed[last].turns = append(v.unplayed[last].turns, b.turns...)
	} else {
		v.unplayed = append(v.unplayed, b)
	}
	return nil
}

// play plays a batch, and sets its messages on their way. Before each it calls reach with the time at which the device is ready.
func (v *virtualPipeline) play(ctx context.Context, b batch, reach func(context.Context, time.Duration) error) error {
	whenReady := func(t *turn) time.Duration { return t.Ready }
	err := v.runner.play(ctx, b, whenReady, func(t *turn, sent *fleet.Message) error {
		if err := reach(ctx, t.Ready); err != nil {
			return err
		}
		u := upload{turn: t, bytes: updateSize(sent)}
		u.message = shelf.Message{Key: []byte(sent.Key), Device: []byte(sent.Device)}
		if err := v.bodies.attach(ctx, &u.message, sent); err != nil {
			return err
		}
		arrives := min(t.Ready+v.runner.uploadTime(t, sent), fleet.Horizon)
		if arrives > v.clock.Sub(epoch) {
			v.uploads.Add(arrives, u)
			return nil
		}
		return v.addToPage(ctx, &u)
	})
	if err != nil {
		return err
	}
	return v.appendPage(ctx)
}

// addToPage takes a message that reaches the proxy now.
func (v *virtualPipeline) addToPage(ctx context.Context, u *upload) error {
	v.runner.ledger.sent(u.turn, u.bytes)
	v.runner.ledger.reported(int(u.turn.round), 1)
	v.page.Data = u.message.Encode(v.page.Data)
	v.page.Count++
	v.shelved = append(v.shelved, u.turn)
	v.page.Weight += u.message.Weight()
	if v.page.Count < pageMessages && u.message.Size < largeMessage {
		return nil
	}
	return v.appendPage(ctx)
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
	_, err := v.dispatcher.RunDue(ctx, v.clock)
	return err
}

// status also resets the store of bodies, if it has none.
func (v *virtualPipeline) status(ctx context.Context) (dispatcher.Status, error) {
	status, err := v.dispatcher.Status(ctx, v.clock)
	if err == nil && status.Empty() && v.uploads.Len() == 0 {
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
