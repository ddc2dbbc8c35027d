package queue

import (
	"context"
	"time"
)

// takeoverTime is a little longer than the other replicas need to notice that a replica has gone.
const takeoverTime = 3 * time.Second

// reconcile takes tasks back from replicas that have gone, and starts those that fit.
// It ignores errors: the store logs its own, and the next poll tries again.
func (m *Manager) reconcile(ctx context.Context) {
	_ = m.withIndex(ctx, func() error {
		defer m.updateMetrics()
		if err := m.requeueAbandoned(ctx); err != nil {
			return err
		}
		return m.schedule(ctx)
	})
}

// requeueAbandoned queues the tasks again that count as running although nobody runs them. The caller holds m.mu.
func (m *Manager) requeueAbandoned(ctx context.Context) error {
	for _, r := range m.running {
		ours := r.Replica == m.store.Self()
		// A claim of this replica has no attempt if the store's answer to it never came, or its end was not stored.
		lost := ours && m.attempts[r.Key] == nil
		crashed := !ours && m.store.Gone(r.Replica, r.Claimed)
		if !lost && !crashed {
			continue
		}
		next := r.released(Queued, m.store.Now())
		if crashed {
			next.Crashes++
			stored, _ := m.recordsOf(r.Key).read(ctx, viewSet) // If this fails, lists show an earlier round.
			next.Round = max(next.Round, storedView(stored).lastRound())
			next.Ran = max(r.Ran, storedView(stored).runTime()) // The time since the crash does not count.
			m.goroutines.Go(func() { removeScratch(r) })
			m.log.Warn("a task's replica has gone", "task", r.ID, "now", next.State)
		}
		if err := m.put(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// awaitsTakeover reports whether this replica has just started, and tasks from before that still count as running
// elsewhere. They may be those of its own crashed predecessor, whose lease has yet to lapse, so the pool is kept
// free for them. The caller holds m.mu.
func (m *Manager) awaitsTakeover() bool {
	if m.store.Now().Sub(m.started) >= takeoverTime {
		return false
	}
	for _, r := range m.running {
		if r.Replica != m.store.Self() && r.Claimed.Before(m.started) {
			return true
		}
	}
	return false
}

// schedule starts tasks until none fits. The caller holds m.mu.
func (m *Manager) schedule(ctx context.Context) error {
	for m.scheduleNeeded && m.lifetime.Err() == nil && m.store.Leased() {
		request, found := m.queue.Next(&m.pool)
		if !found {
			m.scheduleNeeded = false
			return nil
		}
		if !request.Resumed && m.awaitsTakeover() {
			return nil
		}
		next := m.queued[request.Arrival]
		if m.attempts[next.Key] != nil {
			return nil // The task was taken from this replica, whose attempt at it has not ended yet.
		}
		claim := next.claimed(m.store.Self(), m.store.Now())
		claim.Need, claim.Slack = claim.Slack.Trim(claim.Need, m.pool.Capacity())
		if err := m.put(ctx, claim); err != nil {
			return err
		}
		m.queue.Started(request, &m.pool)
		m.startAttempt(claim)
	}
	return nil
}
