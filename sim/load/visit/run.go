package visit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/strategy"
)

const (
	// interruptGrace is how long requests under way may go on after the run is told to stop.
	interruptGrace = 2 * time.Second
	// tick is how often a run lists further rounds.
	tick = 100 * time.Millisecond
	// forever is longer than any schedule with its delays. Only a rate that stays at zero puts a visit further off.
	forever = 50 * 365 * 24 * time.Hour
)

// A Run is a plan that has been checked, and is ready to be played once.
type Run struct {
	// Plan has its defaults filled in.
	Plan Plan
	// Name says what is tested, such as "POST http://127.0.0.1:9000/update". It has no query and no password.
	Name string
	// Steps names the steps that send. A plain URL is one step, whose name is empty.
	Steps []string
	// Total is how many visits the whole plan has, in all its shares. If Over ends the plan, Total may be only a bound.
	Total int
	// Length is how long the arrivals take, or zero if that is not known.
	Length time.Duration

	generator *generator
	template  *requestTemplate
}

// An Ending is what a run has found out besides its results.
type Ending struct {
	// RateEnded says that the rate fell to zero for good, with visits left.
	RateEnded bool
	// ServiceBound and SenderBound are for how long the service, and the sender itself, held the run up.
	ServiceBound, SenderBound time.Duration
}

// Prepare checks a plan, and sends none of its requests. The caller must close the run.
func Prepare(_ context.Context, plan Plan) (_ *Run, err error) {
	r := &Run{Plan: plan, Steps: []string{""}}
	if err := r.Plan.complete(); err != nil {
		return nil, err
	}
	if r.generator, err = newGenerator(&r.Plan); err != nil {
		return nil, err
	}
	if r.template, err = r.Plan.Workload.Request.compile(plan.Seed, r.generator); err != nil {
		return nil, err
	}
	r.Name, r.Total, r.Length = r.template.name, r.generator.total, max(r.generator.begin(time.Now()), plan.Over)
	return r, nil
}

// Close closes the run's connections.
func (r *Run) Close() {}

// Describe returns the plan as a sentence.
func (r *Run) Describe() string {
	plan := "Messages leave " + r.Plan.Strategy.Describe()
	if r.Plan.FlatOut {
		plan = "Messages leave as fast as they are answered, over " + count(r.Plan.Connections, "connection")
	}
	if r.Plan.Rounds > 1 {
		plan += ", in " + count(r.Plan.Rounds, "round")
	}
	return plan + "."
}

func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

// Play waits for start, and returns when the last visit has ended, or soon after ctx has. It calls record with each result,
// from many goroutines at once. A result is valid only during that call.
func (r *Run) Play(ctx context.Context, start time.Time, record func(*Result)) (ending Ending, _ error) {
	s, err := newSender(ctx, r, record)
	if err != nil {
		return ending, err
	}
	defer s.close()
	select {
	case <-time.After(time.Until(start)):
	case <-ctx.Done():
		return ending, nil
	}
	ending.RateEnded, err = r.dispatch(ctx, start, s)
	ending.ServiceBound, ending.SenderBound = s.bottleneck.service, s.bottleneck.sender
	return ending, err
}

// dispatch runs a dispatcher from the generator to the sender, until the last visit has begun or ctx ends.
func (r *Run) dispatch(ctx context.Context, start time.Time, s *sender) (rateEnded bool, _ error) {
	p := &r.Plan
	scheduler := dispatcher.NewScheduler()
	defer scheduler.Close()
	running, finish := context.WithCancel(ctx)
	defer finish()

	r.generator.begin(start)
	settled := 0
	observe := func(result *dispatcher.Result) {
		if result.Fate == dispatcher.Dropped {
			s.drop(result)
		}
		if settled++; settled == r.Total {
			finish()
		}
	}
	core, err := dispatcher.NewCore(ctx,
		dispatcher.Options{Flow: p.Flow, Source: r.generator, Log: slog.New(slog.DiscardHandler), Observe: observe},
		dispatcher.Config{
			Strategy: p.Strategy, Round: strategy.Round{Messages: p.Messages}, Seed: p.Seed,
			MaxRate: p.MaxRate, MaxInFlight: p.Connections, Repeats: p.Connections, AtMostOnce: true,
		}, start)
	if err != nil {
		return false, err
	}
	if p.FlatOut && p.Over > 0 {
		defer time.AfterFunc(time.Until(start.Add(p.Over)), finish).Stop()
	}
	d := dispatcher.New(core, dispatcher.Env{Sender: s, Committer: r.generator, Now: time.Now, Scheduler: scheduler})
	var watchers sync.WaitGroup
	watchers.Go(func() { s.bottleneck.watch(running, s.full) })
	watchers.Go(func() {
		rateEnded = follow(running, d)
		finish()
	})
	err = d.Run(running, forever) // The requests under way time out by themselves.
	finish()
	watchers.Wait()
	return rateEnded, err
}

// follow lists further rounds at each tick, until ctx ends or no visit will ever be due again. It reports the latter.
func follow(ctx context.Context, d *dispatcher.Dispatcher) (rateEnded bool) {
	ticks := time.Tick(tick)
	for {
		select {
		case <-ctx.Done():
			return false
		case <-ticks:
		}
		d.Appended(dispatcher.UnknownTail) // Time has passed, so more rounds may be listed.
		status, err := d.Status(ctx)
		if err == nil && status.Delayed+status.InFlight == 0 && time.Until(status.NextDue) > forever {
			return true
		}
	}
}
