package visit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/strategy"
)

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
	config := dispatcher.Config{
		Strategy: p.Strategy, Round: strategy.Round{Messages: p.Messages}, Seed: p.Seed, ProfileOf: r.fleet.profiles.Profile,
		MaxRate: p.MaxRate, MaxInFlight: p.Connections, Repeats: p.Connections, AtMostOnce: true,
	}
	core, err := dispatcher.NewCore(ctx,
		dispatcher.Options{Flow: p.Flow, Source: r.generator, Log: slog.New(slog.DiscardHandler), Observe: observe}, config, start)
	if err != nil {
		return false, err
	}
	if p.FlatOut && p.Over > 0 {
		defer time.AfterFunc(time.Until(start.Add(p.Over)), finish).Stop()
	}
	d := dispatcher.New(core, dispatcher.Env{Sender: s, Committer: r.generator, Now: time.Now, Scheduler: scheduler})
	var following sync.WaitGroup
	following.Go(func() {
		rateEnded = follow(running, d)
		finish()
	})
	err = d.Run(running, forever) // The requests under way time out by themselves.
	finish()
	following.Wait()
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
