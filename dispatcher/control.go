package dispatcher

import (
	"bytes"
	"context"
	"time"
)

// Configure changes the flow's settings. Closed rounds keep their strategy and seed. The exception is that a
// strategy with a rate replaces another with a rate at once, because the two rates would otherwise add up.
func (c *Core) Configure(config Config, now time.Time) {
	s := &c.state
	c.setStrategy(config, now)
	if s.CloseRule != config.Round {
		s.CloseRule = config.Round
		s.Backlog.Changed = now
		c.changes.dirty = true
	}
	if c.config.Order != config.Order {
		c.ordering.forgetLookahead()
	}
	c.config = config
	c.cutter.Strategy = config.Strategy
	c.cutter.Rule = config.Round
	c.cutter.Fill(now) // Under the new settings, the open round or its batch may be full already.
	c.ratePacer.setRate(config.MaxRate)
}

// setStrategy makes the last period have config's strategy and seed.
func (c *Core) setStrategy(config Config, now time.Time) {
	s := &c.state
	spec := encodeSpec(config.Strategy)
	var current *period // nil for a new flow
	if len(s.Periods) > 0 {
		current = s.Periods[len(s.Periods)-1]
	}
	if current != nil && current.Seed == config.Seed && bytes.Equal(current.Spec, spec) {
		return
	}
	if current != nil && current.strategy.Paced() && config.Strategy.Paced() {
		// One rate replaces another within the period, and so for its running rounds too.
		current.Seed = config.Seed
		current.Spec = spec
		current.strategy = config.Strategy
		current.Pace = 0
		current.restartPace(now)
		c.rebuildSchedules()
		return
	}

	// A new period begins with the open round. Batches that are already cut become a closed round of the old period.
	c.cutter.Seal(now)
	if current != nil && current.FirstRound == s.Backlog.Round {
		s.Periods = s.Periods[:len(s.Periods)-1] // The old period has no round.
	}
	s.Periods = append(s.Periods, &period{FirstRound: s.Backlog.Round, Seed: config.Seed, Spec: spec, strategy: config.Strategy})
	s.Backlog.Changed = now
	c.changes.dirty = true
}

// CloseRound closes the open round, with all the messages that have been received so far.
func (c *Core) CloseRound(ctx context.Context, now time.Time) error {
	return c.requestClose(ctx, closeRequest{At: now})
}

// Flush makes all the messages that have been received so far due now, even in a paused flow. That ends their
// delays too. Drops still apply, and retries keep their back-off.
func (c *Core) Flush(ctx context.Context, now time.Time) error {
	return c.requestClose(ctx, closeRequest{At: now, Flush: true})
}

// requestClose makes a request apply to all the messages in the log, and carries it out if the cutter can catch up.
func (c *Core) requestClose(ctx context.Context, request closeRequest) error {
	tail, err := c.source.Tail(ctx)
	if err != nil {
		return err
	}
	s := &c.state
	request.UpTo = tail.Next
	s.CloseRequests = append(s.CloseRequests, request)
	if request.Flush {
		s.FlushedAt = request.At
		s.FlushUpTo = request.UpTo
		s.FlushedSincePause = true
		if s.paused() {
			c.heldUntil = request.At
		}
		c.flushDelays(request.At)
		c.rebuildDueRounds()
	}
	c.newPages = true
	c.changes.dirty = true
	_, err = c.cutRounds(ctx, request.At)
	return err
}

// Pause stops sending. Messages are still accepted, and rounds still close.
func (c *Core) Pause(now time.Time) {
	s := &c.state
	s.PausedAt = sooner(s.PausedAt, now) // A flow that is paused already keeps its time.
	s.FlushedSincePause = false
	c.changes.dirty = true
	c.rebuildDueRounds()
}

// Resume ends a pause. A schedule that counts from its round's start goes on from where it stood.
// A delay that had begun has kept running.
func (c *Core) Resume(now time.Time) {
	s := &c.state
	if !s.paused() {
		return
	}
	// skipPause moves a start later by as much of the pause as came after it.
	skipPause := func(start time.Time) time.Time { return start.Add(now.Sub(later(s.PausedAt, start))) }
	for _, r := range s.Rounds {
		r.Start = skipPause(r.Start)
	}
	for _, p := range s.Periods {
		if !p.Began.IsZero() {
			p.Began = skipPause(p.Began)
		}
		p.restartPace(now)
	}
	s.PausedAt = time.Time{}
	c.heldUntil = now
	c.warnings.lastDisruption = now
	c.rebuildSchedules()
}

// rebuildSchedules brings the rounds' due times up to date, after their strategies or starts have changed.
func (c *Core) rebuildSchedules() {
	for _, r := range c.state.Rounds {
		c.buildSchedule(r)
	}
	c.rebuildDueRounds()
	c.changes.dirty = true
}
