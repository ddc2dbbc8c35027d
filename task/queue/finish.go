package queue

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// An outcome is what the end of an attempt changes in its task's record.
type outcome struct {
	state    State
	cause    string // of the state Failed
	failures int
}

// conclude works out what follows from the error that ended the attempt, and adds that to the task's log.
func (a *attempt) conclude(err error) outcome {
	o := outcome{failures: a.claim.Failures}
	a.set(func() {
		a.progress = nil
		if a.advanced {
			o.failures = 0
		}
	})
	_, mayPass := errors.AsType[retryable](err)
	switch {
	case err == nil:
		o.state = Succeeded
		a.log.Info(string(o.state))
		return o
	case errors.Is(err, errStopped):
		o.state = Stopped
	case errors.Is(err, errInterrupted), errors.Is(err, errTaken):
		o.state = Queued
	case mayPass && o.failures+1 < maxTries:
		o.state = Queued
		o.failures++
	case mayPass:
		o.state, o.cause = Failed, clip(fmt.Sprintf("gave up after %d tries: %v", maxTries, err))
	default:
		o.state, o.cause = Failed, clip(err.Error())
	}
	a.log.Info(string(o.state), "cause", err)
	return o
}

// finish stores how an attempt ended, and gives its resources to the next.
func (m *Manager) finish(a *attempt, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.life), windUp)
	defer cancel()
	o := a.conclude(err)
	taken := errors.Is(err, errTaken)
	if !taken {
		// A view that the store refuses must not keep the end from being stored, or the task would run again
		// for ever. Only a success needs the view, which holds its result.
		viewErr := retry(ctx, windUp/2, a.publish)
		if viewErr != nil && o.state == Succeeded {
			o = a.conclude(retryable{fmt.Errorf("store the result: %w", viewErr)})
		}
	}
	m.log.Info("task "+string(o.state), "task", a.claim.ID) // the cause may quote the task's data
	if !taken {
		// If this fails, the attempt counts as lost, and the task is queued again.
		_ = retry(ctx, windUp, func(ctx context.Context) error { return m.storeEnd(ctx, a, o) })
	}

	m.mu.Lock()
	m.forget(a)
	r := m.tasks[a.claim.ID]
	m.mu.Unlock()
	if r == nil || r.Key != a.claim.Key {
		// The task was removed while this replica was cut off, and the attempt may have written to its sets since.
		_ = m.settle(ctx, a.claim.Key)
	}
	m.tend(m.life)
}

// retry calls write until it succeeds, another replica has taken the task, or the time is up.
func retry(ctx context.Context, limit time.Duration, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := write(ctx)
		if err == nil || errors.Is(err, errTaken) {
			return err
		}
		select {
		case <-time.After(beat):
		case <-ctx.Done():
			return err
		}
	}
}

func (m *Manager) storeEnd(ctx context.Context, a *attempt, o outcome) error {
	return m.locked(ctx, func() error {
		r := m.tasks[a.claim.ID]
		if r == nil || !a.has(r) {
			return nil
		}
		next := *r
		next.Round, next.Error, next.Failures = a.look().round, o.cause, o.failures
		err := m.put(ctx, next.released(o.state, m.store.Now()))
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
