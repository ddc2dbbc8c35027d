package queue

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// An outcome is what the end of an attempt changes in its task's record.
type outcome struct {
	state State
	// cause is set if the state is Failed.
	cause    string
	failures int
}

// conclude works out what follows from the error that ended the attempt, and adds that to the task's log.
func (a *attempt) conclude(err error) outcome {
	o := outcome{failures: a.claim.Failures}
	a.mu.Lock()
	a.view.snapshot = nil
	if a.advanced {
		o.failures = 0
	}
	a.mu.Unlock()

	_, retryable := errors.AsType[retryableError](err)
	switch {
	case err == nil:
		o.state = Succeeded
		a.log.Info(string(o.state))
		return o
	case errors.Is(err, errStopped):
		o.state = Stopped
	case errors.Is(err, errInterrupted), errors.Is(err, errTakenOver):
		o.state = Queued
	case retryable && o.failures+1 < maxTries:
		o.state = Queued
		o.failures++
	case retryable:
		o.state = Failed
		o.cause = truncate(fmt.Sprintf("gave up after %d tries: %v", maxTries, err))
	default:
		o.state = Failed
		o.cause = truncate(err.Error())
	}
	a.log.Info(string(o.state), "cause", err)
	return o
}

// finish stores how an attempt ended, and gives its resources to the next task.
func (m *Manager) finish(a *attempt, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.lifetime), finishTimeout)
	defer cancel()
	o := a.conclude(err)
	takenOver := errors.Is(err, errTakenOver)
	if !takenOver {
		// A view that the store refuses must not keep the end from being stored, or the task would run again
		// for ever. Only a success needs the view, which holds its result.
		viewErr := retry(ctx, finishTimeout/2, a.publish)
		if viewErr != nil && o.state == Succeeded {
			o = a.conclude(retryableError{fmt.Errorf("store the result: %w", viewErr)})
		}
	}
	m.log.Info("task "+string(o.state), "task", a.claim.ID) // The cause is left out, since it may quote the task's data.
	if !takenOver {
		// If this fails, the attempt counts as lost, and the task is queued again.
		_ = retry(ctx, finishTimeout, func(ctx context.Context) error { return m.storeEnd(ctx, a, o) })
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

// storeEnd writes an attempt's outcome to its task's record, unless the attempt no longer owns that.
func (m *Manager) storeEnd(ctx context.Context, a *attempt, o outcome) error {
	return m.withIndex(ctx, func() error {
		r := m.tasks[a.claim.ID]
		if r == nil || !a.owns(r) {
			return nil
		}
		next := *r
		next.Round = a.currentView().round
		next.Error = o.cause
		next.Failures = o.failures
		if err := m.put(ctx, next.released(o.state, m.store.Now())); err != nil {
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
