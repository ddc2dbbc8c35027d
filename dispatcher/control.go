package dispatcher

import (
	"context"
	"time"
)

// Configure changes the flow's settings. Closed rounds keep their strategy and seed, except that
// one rate replaces another at once: the two would otherwise add up.
func (c *Core) Configure(config Config, now time.Time) {
	s, spec := &c.state, specOf(config.Strategy)
	switch n := len(s.Rules); {
	case n > 0 && s.Rules[n-1].Seed == config.Seed && string(s.Rules[n-1].Spec) == string(spec):
	case n > 0 && s.Rules[n-1].strategy.Paced() && config.Strategy.Paced():
		r := s.Rules[n-1]
		r.Seed, r.Spec, r.strategy, r.Pace = config.Seed, spec, config.Strategy, 0
		r.paceFrom(now)
		c.replan()
	default:
		c.cutter.Seal(now)
		if n > 0 && s.Rules[n-1].Since == s.Backlog.Round {
			s.Rules = s.Rules[:n-1] // no round was cut under it
		}
		s.Rules = append(s.Rules, &rule{Since: s.Backlog.Round, Seed: config.Seed, Spec: spec, strategy: config.Strategy})
		s.Backlog.Changed, c.changes.dirty = now, true
	}
	if s.Closing != config.Round {
		s.Closing, s.Backlog.Changed, c.changes.dirty = config.Round, now, true
	}
	if c.config.Order != config.Order {
		c.ordering.reorder()
	}
	c.config, c.cutter.Strategy, c.cutter.Rule = config, config.Strategy, config.Round
	c.cutter.Fill(now)
	c.rate.setRate(config.MaxRate)
}

// Close closes the open round, with all that has been received so far.
func (c *Core) Close(ctx context.Context, now time.Time) error { return c.mark(ctx, mark{At: now}) }

// Flush makes all that has been received so far due now, even in a paused flow. That ends delays too.
// Drops still apply, and retries keep their back-off.
func (c *Core) Flush(ctx context.Context, now time.Time) error {
	return c.mark(ctx, mark{At: now, Flush: true})
}

func (c *Core) mark(ctx context.Context, m mark) error {
	tail, err := c.source.Tail(ctx)
	if err != nil {
		return err
	}
	m.UpTo = tail.Next
	c.state.Marks = append(c.state.Marks, m)
	if m.Flush {
		c.state.Flushed, c.state.FlushUpTo, c.state.FlushedSincePause = m.At, m.UpTo, true
		c.flushDelays(m.At)
		c.requeue()
	}
	c.unseen, c.changes.dirty = true, true
	_, err = c.intake(ctx, m.At)
	return err
}

// Pause stops releases. Messages are still accepted, and rounds still close.
func (c *Core) Pause(now time.Time) {
	c.state.Paused, c.state.FlushedSincePause, c.changes.dirty = sooner(c.state.Paused, now), false, true
	c.requeue()
}

// Resume ends a pause. Relative schedules go on from where they stood. Delays that had begun have run on.
func (c *Core) Resume(now time.Time) {
	s := &c.state
	if s.Paused.IsZero() {
		return
	}
	for _, r := range s.Rounds {
		r.Start = r.Start.Add(now.Sub(later(s.Paused, r.Start)))
	}
	for _, r := range s.Rules {
		if !r.Began.IsZero() {
			r.Began = r.Began.Add(now.Sub(later(s.Paused, r.Began)))
		}
		r.paceFrom(now)
	}
	s.Paused, c.health.disturbed = time.Time{}, now
	c.replan()
}

// replan follows a change to the rounds' rules or starts.
func (c *Core) replan() {
	for _, r := range c.state.Rounds {
		c.plan(r)
	}
	c.requeue()
	c.changes.dirty = true
}
