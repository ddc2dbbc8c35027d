package queue

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A conclusion is what the end of an attempt changes in its task's record.
type conclusion struct {
	state State
	// cause is set if the state is Failed.
	cause    string
	failures int
}

// conclude works out what follows from the error that ended the attempt, and adds that to the task's log.
func (a *attempt) conclude(err error) conclusion {
	c := conclusion{failures: a.claim.Failures}
	a.mu.Lock()
	a.view.snapshot = nil
	if a.advanced {
		c.failures = 0
	}
	a.mu.Unlock()

	_, retryable := errors.AsType[retryableError](err)
	switch {
	case err == nil:
		c.state = Succeeded
		a.log.Info(string(c.state))
		return c
	case errors.Is(err, errStopped):
		c.state = Stopped
	case errors.Is(err, errInterrupted), errors.Is(err, errTakenOver):
		c.state = Queued
	case retryable && c.failures+1 < maxTries:
		c.state = Queued
		c.failures++
	case retryable:
		c.state = Failed
		c.cause = truncate(fmt.Sprintf("gave up after %d tries: %v", maxTries, err))
	default:
		c.state = Failed
		c.cause = truncate(err.Error())
	}
	a.log.Info(string(c.state), "cause", err)
	return c
}

// finish stores how an attempt ended, and gives its resources to the next task.
func (m *Manager) finish(a *attempt, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.lifetime), finishTimeout)
	defer cancel()
	c := a.conclude(err)
	takenOver := errors.Is(err, errTakenOver)
	if !takenOver {
		// A view that the store refuses must not keep the end from being stored, or the task would run again
		// for ever. Only a success needs the view, which holds its result.
		viewErr := retry(ctx, finishTimeout/2, a.publish)
		if viewErr != nil && c.state == Succeeded {
			c = a.conclude(retryableError{fmt.Errorf("store the result: %w", viewErr)})
		}
	}
	m.log.Info("task "+string(c.state), "task", a.claim.ID) // The cause is left out, since it may quote the task's data.
	if !takenOver {
		// If this fails, the attempt counts as lost, and the task is queued again.
		_ = retry(ctx, finishTimeout, func(ctx context.Context) error { return m.storeEnd(ctx, a, c) })
	}

	m.mu.Lock()
	m.forget(a)
	r := m.tasks[a.claim.ID]
	m.mu.Unlock()
	if r == nil || r.Key != a.claim.Key {
		// The task was removed while this replica was cut off, and the attempt may have written to the store since.
		a.checkpoints.discardWritten(ctx)
		_ = m.deleteIfOrphan(ctx, a.claim.Key)
	}
	m.reconcile(m.lifetime)
}

// retry calls write until it succeeds, another replica has taken the task, or the time is up.
func retry(ctx context.Context, limit time.Duration, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := write(ctx)
		if err == nil || errors.Is(err, errTakenOver) {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return err
		}
	}
}

// storeEnd writes an attempt's conclusion to its task's record, unless the attempt no longer owns that.
func (m *Manager) storeEnd(ctx context.Context, a *attempt, c conclusion) error {
	return m.withIndex(ctx, func() error {
		r := m.tasks[a.claim.ID]
		if r == nil || !a.owns(r) {
			return nil
		}
		next, shown := *r, a.currentView()
		next.Round = shown.round
		next.Error = c.cause
		next.Failures = c.failures
		next = next.released(c.state, m.store.Now())
		if next.State.Ended() {
			next.Outcome = next.outcome(shown.result)
		}
		if err := m.put(ctx, next); err != nil {
			return err
		}
		m.forget(a)
		return nil
	})
}

// forget drops an attempt that has ended. The pool then keeps frozen only what the records say. The caller holds m.mu.
func (m *Manager) forget(a *attempt) {
	if m.attempts[a.claim.Key] != a {
		return
	}
	delete(m.attempts, a.claim.Key)
	m.pool.Release(a.claim.Key)
	if r := m.running[a.claim.ID]; r != nil {
		m.freeze(r)
	}
	m.scheduleNeeded = true
}
