// Package load tests a service with the traffic that a strategy describes.
//
// It runs the proxy's own dispatcher over a source whose messages are made as they are read. The test is
// open-loop: a message leaves when it is due, however many are still unanswered, and its latency counts
// from that instant. Nothing is retried.
//
// It serves the deviceflow command, and its names may change in any release.
package load

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/strategy"
)

// The defaults of a Test.
const (
	DefaultTimeout     = 30 * time.Second
	DefaultMaxLateness = 100 * time.Millisecond
	// DefaultFlatOutConnections is for a test that has no plan to say how many it needs.
	DefaultFlatOutConnections = 64
)

const (
	// maxConnections stays below the number of local ports that Linux has for one destination.
	maxConnections = 25_000
	maxMessages    = 1e15
	// interruptGrace is how long requests under way may go on after the test is told to stop.
	interruptGrace = 2 * time.Second
	// tick is how often a run checks its progress.
	tick = 100 * time.Millisecond
	// forever is longer than any schedule with its delays. Only a rate that stays at zero puts a message further off.
	forever = 50 * 365 * 24 * time.Hour
)

// A Test says what to send, and when. Errors in it name the field at fault, in the form of a key.
type Test struct {
	Request Request
	// Flow names the test, and seeds its draws together with Seed.
	Flow     string
	Seed     int64
	Strategy *strategy.Strategy
	MaxRate  float64 // messages a second; zero for no cap
	// FlatOut sends a message whenever a connection is free. There is then no plan to miss.
	FlatOut bool

	// Messages is the size of each round.
	Messages int
	// Over limits the length of a test that has a rate or is FlatOut.
	Over time.Duration
	// Rounds follow each other: each closes as the schedule before it ends. The default is 1.
	Rounds int
	// Devices take turns to send. The default is the devices of the strategy's availability, or one for each
	// message of a round.
	Devices int

	// Connections limits the requests that are under way at once. The default is as many as the plan needs.
	Connections int
	// Timeout limits each request.
	Timeout time.Duration

	// The plan is missed if over 1% of the messages leave later than MaxLateness.
	MaxLateness time.Duration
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

// A run is a Test under way.
type run struct {
	Test
	start     time.Time
	generator *generator
	journal   *journal.Writer // may be nil
	finish    context.CancelFunc
	// rateEnded is set if the rate fell to zero for good, with messages left.
	rateEnded bool

	mu    sync.Mutex
	tally *tally
}

// Run carries the test out. If ctx ends first, it sums up what has been done.
func (t Test) Run(ctx context.Context) (*Summary, error) {
	expectations, err := compileExpectations(t.Expect)
	if err != nil {
		return nil, err
	}
	if err := t.prepare(); err != nil {
		return nil, err
	}
	r := &run{Test: t}
	if r.generator, err = newGenerator(&r.Test); err != nil {
		return nil, err
	}
	s, err := newSender(ctx, &r.Test, r.generator)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if t.Results != "" {
		if r.journal, err = journal.Create(t.Results); err != nil {
			return nil, strict.At("results", err)
		}
	}
	if err := errors.Join(r.dispatch(ctx, s), r.journal.Close()); err != nil {
		return nil, err
	}

	summary := r.tally.summary()
	summary.Title = "Load test of " + s.template.name
	summary.Plan = r.describe()
	summary.Planned = r.generator.total
	summary.Interrupted = ctx.Err() != nil
	if t.FlatOut {
		summary.Lateness, summary.PlannedRate = nil, 0
	}
	if t.Over > 0 && (t.FlatOut || r.rateEnded) { // the user gave a time, and the total was only a bound
		summary.Planned = r.tally.settled
	}
	summary.judge(&r.Test, &s.bottleneck, expectations)
	return summary, nil
}

// prepare checks the test, and fills in its defaults.
func (t *Test) prepare() error {
	for key, value := range map[string]int64{
		"messages": int64(t.Messages), "over": int64(t.Over), "rounds": int64(t.Rounds), "devices": int64(t.Devices),
		"connections": int64(t.Connections), "timeout": int64(t.Timeout), "max_lateness": int64(t.MaxLateness),
	} {
		if value < 0 {
			return strict.Errorf(key, "cannot be negative")
		}
	}
	limit := wire.FileLimit() * 7 / 8 // leaves some files for other uses
	switch {
	case t.Connections > limit:
		return strict.Errorf("connections", "the limit on open files allows %d; raise it with ulimit -n", limit)
	case t.FlatOut:
		t.Connections = cmp.Or(t.Connections, DefaultFlatOutConnections)
	case t.Connections == 0:
		t.Connections = min(limit, maxConnections)
	}
	t.Rounds = max(t.Rounds, 1)
	t.Timeout = cmp.Or(t.Timeout, DefaultTimeout)
	t.MaxLateness = cmp.Or(t.MaxLateness, DefaultMaxLateness)

	if err := t.fitMessagesToTime(); err != nil {
		return err
	}
	switch {
	case t.Messages == 0:
		return strict.Errorf("messages", "say how many to send or, with a rate, for how long")
	case t.Rounds > 1 && !t.Strategy.Scheduled():
		return strict.Errorf("rounds", "only points and curves have rounds")
	case t.Messages > maxMessages/t.Rounds:
		return strict.Errorf("messages", "the limit is 10^15 in all")
	}
	return nil
}

// fitMessagesToTime limits Messages to the number that can leave within Over, if that is set.
func (t *Test) fitMessagesToTime() error {
	if t.Over == 0 {
		return nil
	}
	if t.FlatOut {
		t.Messages = cmp.Or(t.Messages, maxMessages)
		return nil
	}
	if !t.Strategy.Paced() {
		return strict.Errorf("over", "ends a test at a rate; a schedule has a length of its own")
	}
	within := t.Strategy.Within(time.Now(), t.Over, strategy.NewDice(t.Seed, t.Flow))
	if within == 0 {
		return strict.Errorf("over", "the rate sends no message in %v", t.Over)
	}
	if t.Messages == 0 || t.Messages > within {
		t.Messages = within
	}
	return nil
}

// dispatch runs a dispatcher from the generator to the sender, until the test is over or ctx ends.
func (r *run) dispatch(ctx context.Context, s *sender) error {
	scheduler := dispatcher.NewScheduler()
	defer scheduler.Close()
	var watchers sync.WaitGroup
	defer watchers.Wait()
	running, finish := context.WithCancel(ctx)
	defer finish()

	r.start = time.Now()
	r.finish = finish
	length := r.generator.begin(r.start)
	r.tally = newTally(r.start, max(length, r.Over), r.generator.total)
	core, err := dispatcher.NewCore(ctx,
		dispatcher.Options{Flow: r.Flow, Source: r.generator, Log: slog.New(slog.DiscardHandler), Observe: r.observe},
		dispatcher.Config{
			Strategy: r.Strategy, Round: strategy.Round{Messages: r.Messages}, Seed: r.Seed,
			MaxRate: r.MaxRate, MaxInFlight: r.Connections, Repeats: r.Connections, AtMostOnce: true,
		}, r.start)
	if err != nil {
		return err
	}
	if r.FlatOut && r.Over > 0 {
		defer time.AfterFunc(r.Over, finish).Stop()
	}
	d := dispatcher.New(core, dispatcher.Env{Sender: s, Committer: r.generator, Now: time.Now, Scheduler: scheduler})
	watchers.Go(func() { s.bottleneck.watch(running, s.full) })
	watchers.Go(func() { r.follow(running, d) })
	grace := r.Timeout + time.Minute // for the requests under way, which time out by themselves before that
	return d.Run(running, grace)
}

// observe records a message's fate, and finishes the run after the last message.
func (r *run) observe(result *dispatcher.Result) {
	e, _ := journal.Of(r.Flow, result)
	if r.FlatOut {
		e.Due = e.Sent
	}
	if r.journal != nil {
		r.journal.Write(&e)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.add(&e)
	if r.tally.settled == r.generator.total {
		r.finish()
	}
}

// follow lists further rounds and reports progress at each tick, until ctx ends.
// It finishes the run if no message will ever be due again.
func (r *run) follow(ctx context.Context, d *dispatcher.Dispatcher) {
	ticks := time.Tick(tick)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		d.Appended(dispatcher.UnknownTail) // Time has passed, so more rounds may be listed.
		if r.Progress != nil {
			r.Progress(r.progress())
		}
		status, err := d.Status(ctx)
		if err != nil {
			continue
		}
		idle := status.Delayed+status.InFlight == 0
		if idle && time.Until(status.NextDue) > forever {
			r.rateEnded = true
			r.finish()
		}
	}
}

func (r *run) progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := Progress{Done: r.tally.settled, Total: r.generator.total, OK: r.tally.ok, Errors: r.tally.errors, P99: r.tally.latency.at(99)}
	if r.FlatOut && r.Over > 0 {
		p.Done, p.Total = int(time.Since(r.start).Milliseconds()), int(r.Over.Milliseconds())
	}
	return p
}

// describe returns the plan as a sentence.
func (r *run) describe() string {
	plan := "Messages leave " + r.Strategy.Describe()
	if r.FlatOut {
		plan = "Messages leave as fast as they are answered, over " + formatCount(r.Connections, "connection")
	}
	if r.Rounds > 1 {
		plan += ", in " + formatCount(r.Rounds, "round")
	}
	return plan + "."
}
