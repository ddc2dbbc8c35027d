// Package load tests a service with the traffic that a strategy describes.
//
// It runs the proxy's own dispatcher over a source whose messages are made as they are read. The test is
// open-loop: a message leaves when it is due, however many are still unanswered, and its latency counts
// from that instant. Nothing is retried.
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
	// mostConnections keeps under the ports that Linux lends to one destination.
	mostConnections = 25_000
	mostMessages    = 1e15
	// interruptGrace is how long requests under way may go on after the test is told to stop.
	interruptGrace = 2 * time.Second
	// tick is how often a run looks at how far it has got.
	tick = 100 * time.Millisecond
	// forever is longer than any schedule with its delays. Only a rate that stays at zero puts a message further off.
	forever = 50 * 365 * 24 * time.Hour
)

// A Test says what to send, and when. Errors in it name the field at fault, in the form of a key.
type Test struct {
	Request Request

	Flow     string // names the test, and seeds its draws together with Seed
	Seed     int64
	Strategy *strategy.Strategy
	MaxRate  float64 // messages a second; zero for no cap
	// FlatOut sends a message whenever a connection is free. There is then no plan to miss.
	FlatOut bool

	Messages int           // in each round
	Over     time.Duration // with a rate or FlatOut, ends the test if Messages has not
	Rounds   int           // each closes as the schedule before it ends; default 1
	// Devices take turns to send. The default is those of the strategy's availability, or one for each
	// message of a round.
	Devices int

	Connections int           // requests under way at once; default: as many as the plan needs
	Timeout     time.Duration // for each request

	MaxLateness time.Duration // the plan is missed if over 1% of the messages leave later than this
	Expect      []string      // conditions on the summary that must hold

	Results  string         // a file for a line on each message; may be empty
	Progress func(Progress) // called ten times a second; may be nil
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
	start   time.Time
	backlog *backlog
	journal *journal.Writer // may be nil
	finish  context.CancelFunc
	dried   bool // the rate fell to zero for good, with messages left

	mu    sync.Mutex
	tally *tally
}

// Run carries the test out. If ctx ends first, it sums up what has been done.
func (t Test) Run(ctx context.Context) (*Summary, error) {
	expectations, err := compileExpectations(t.Expect)
	if err = cmp.Or(err, t.fill()); err != nil {
		return nil, err
	}
	r := &run{Test: t}
	if r.backlog, err = newBacklog(&r.Test); err != nil {
		return nil, err
	}
	s, err := newSender(ctx, &r.Test, r.backlog)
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
	summary.Title, summary.Plan = "Load test of "+s.maker.name, r.describe()
	summary.Planned, summary.Interrupted = r.backlog.total, ctx.Err() != nil
	if t.FlatOut {
		summary.Lateness, summary.PlannedRate = nil, 0
	}
	if t.Over > 0 && (t.FlatOut || r.dried) { // the number was not the user's
		summary.Planned = r.tally.settled
	}
	summary.judge(&r.Test, &s.blame, expectations)
	return summary, nil
}

// fill checks the test, and gives it its defaults.
func (t *Test) fill() error {
	for key, value := range map[string]int64{
		"messages": int64(t.Messages), "over": int64(t.Over), "rounds": int64(t.Rounds), "devices": int64(t.Devices),
		"connections": int64(t.Connections), "timeout": int64(t.Timeout), "max_lateness": int64(t.MaxLateness),
	} {
		if value < 0 {
			return strict.Errorf(key, "cannot be negative")
		}
	}
	switch limit := wire.FileLimit() * 7 / 8; {
	case t.Connections > limit:
		return strict.Errorf("connections", "the limit on open files allows %d; raise it with ulimit -n", limit)
	case t.FlatOut:
		t.Connections = cmp.Or(t.Connections, DefaultFlatOutConnections)
	default:
		t.Connections = cmp.Or(t.Connections, min(limit, mostConnections))
	}
	t.Rounds, t.Timeout, t.MaxLateness = max(t.Rounds, 1), cmp.Or(t.Timeout, DefaultTimeout), cmp.Or(t.MaxLateness, DefaultMaxLateness)

	switch {
	case t.Over == 0:
	case t.FlatOut:
		t.Messages = cmp.Or(t.Messages, mostMessages)
	case !t.Strategy.Paced():
		return strict.Errorf("over", "ends a test at a rate; a schedule has a length of its own")
	default:
		within := t.Strategy.Within(time.Now(), t.Over, strategy.NewDice(t.Seed, t.Flow))
		if t.Messages = min(cmp.Or(t.Messages, within), within); within == 0 {
			return strict.Errorf("over", "the rate sends no message in %v", t.Over)
		}
	}
	switch {
	case t.Messages == 0:
		return strict.Errorf("messages", "say how many to send or, with a rate, for how long")
	case t.Rounds > 1 && !t.Strategy.Scheduled():
		return strict.Errorf("rounds", "only points and curves have rounds")
	case t.Messages > mostMessages/t.Rounds:
		return strict.Errorf("messages", "the limit is 10^15 in all")
	}
	return nil
}

func (r *run) dispatch(ctx context.Context, s *sender) error {
	waker := dispatcher.NewWaker()
	defer waker.Close()
	var watchers sync.WaitGroup
	defer watchers.Wait()
	running, finish := context.WithCancel(ctx)
	defer finish()

	r.start, r.finish = time.Now(), finish
	r.tally = newTally(r.start, max(r.backlog.begin(r.start), r.Over), r.backlog.total)
	core, err := dispatcher.NewCore(ctx,
		dispatcher.Options{Flow: r.Flow, Source: r.backlog, Log: slog.New(slog.DiscardHandler), Observe: r.observe},
		dispatcher.Config{
			Strategy: r.Strategy, Round: strategy.Round{Messages: r.Messages}, Seed: r.Seed,
			MaxRate: r.MaxRate, Slots: r.Connections, Repeats: r.Connections, AtMostOnce: true,
		}, r.start)
	if err != nil {
		return err
	}
	if r.FlatOut && r.Over > 0 {
		defer time.AfterFunc(r.Over, finish).Stop()
	}
	d := dispatcher.New(core, dispatcher.Env{
		Sender: s, Committer: r.backlog, Appended: r.backlog.grown, Now: time.Now, Waker: waker,
	})
	watchers.Go(func() { s.blame.watch(running, s.full) })
	watchers.Go(func() { r.follow(running, d) })
	return d.Run(running, r.Timeout+time.Minute) // requests end by themselves before that
}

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
	if r.tally.add(&e); r.tally.settled == r.backlog.total {
		r.finish()
	}
}

// follow does what is due each tick, until ctx ends.
func (r *run) follow(ctx context.Context, d *dispatcher.Dispatcher) {
	for ticks := time.Tick(tick); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		r.backlog.advance()
		if r.Progress != nil {
			r.Progress(r.progress())
		}
		if s, err := d.Status(ctx); err == nil && s.Delayed+s.InFlight == 0 && time.Until(s.NextDue) > forever {
			r.dried = true
			r.finish()
		}
	}
}

func (r *run) progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := Progress{Done: r.tally.settled, Total: r.backlog.total, OK: r.tally.ok, Errors: r.tally.errors, P99: r.tally.latency.at(99)}
	if r.FlatOut && r.Over > 0 {
		p.Done, p.Total = int(time.Since(r.start).Milliseconds()), int(r.Over.Milliseconds())
	}
	return p
}

func (r *run) describe() string {
	plan := "Messages leave " + r.Strategy.Describe()
	if r.FlatOut {
		plan = "Messages leave as fast as they are answered, over " + count(r.Connections, "connection")
	}
	if r.Rounds > 1 {
		plan += ", in " + count(r.Rounds, "round")
	}
	return plan + "."
}
