package manager

import (
	"context"
	"errors"
	"time"
)

// finish stores how an attempt ended, and gives its resources to the next.
func (m *Manager) finish(a *attempt, err error) {
	state, cause := Succeeded, ""
	switch {
	case errors.Is(err, errStopped):
		state = Stopped
	case errors.Is(err, errInterrupted), errors.Is(err, errTaken):
		state = Queued
	case err != nil:
		state, cause = Failed, clip(err.Error())
	}
	facts := []any{"task", a.claim.ID}
	if err != nil {
		facts = append(facts, "cause", err)
	}
	a.log.Info(string(state), facts[2:]...)
	m.log.Info("task "+string(state), facts[:2]...) // the cause may quote the task's data
	a.set(func() { a.progress = nil })

	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.life), windUp)
	defer cancel()
	for !errors.Is(err, errTaken) && m.storeEnd(ctx, a, state, cause) != nil && ctx.Err() == nil {
		time.Sleep(beat)
	}
	m.mu.Lock()
	m.forget(a)
	m.mu.Unlock()
	m.tend(m.life)
}

func (m *Manager) storeEnd(ctx context.Context, a *attempt, state State, cause string) error {
	if err := a.publish(ctx); err != nil && !errors.Is(err, errTaken) {
		return err
	}
	return m.locked(ctx, func() error {
		r := m.tasks[a.claim.ID]
		if r == nil || !a.has(r) {
			return nil
		}
		next := *r
		next.Round, next.Error = a.look().round, cause
		err := m.put(ctx, next.released(state, m.store.Now()))
		if err == nil {
			m.forget(a)
		}
		return err
	})
}

// forget leaves the pool with what the records say, and no more. It needs mu held.
func (m *Manager) forget(a *attempt) {
	if m.attempts[a.claim.Key] != a {
		return
	}
	delete(m.attempts, a.claim.Key)
	m.pool.Release(a.claim.Key)
	if r := m.running[a.claim.ID]; r != nil {
		m.freeze(r)
	}
	m.stale = true
}
