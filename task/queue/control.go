package queue

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/archive"
	"github.com/simdc/deviceflow/task/runner"
)

// A Submission is a task file, and the files that came with it.
type Submission struct {
	Source
	// Uploaded is nil if the task's files are on the server. Otherwise Dir is a folder among them, and they need
	// last only until the call returns.
	Uploaded *archive.Files
}

// A Precondition is given a task's [Status.ETag], and says whether a change to the task may go ahead.
type Precondition func(etag string) bool

// admit checks a task against all that this replica could ever give it, and returns the task and its demand.
// It needs no process of the task's own, since it loads no data and runs nothing.
func (m *Manager) admit(ctx context.Context, s Source) (*task.Task, task.Demand, error) {
	m.mu.Lock()
	capacity := m.pool.Capacity()
	m.mu.Unlock()

	t, err := s.parse()
	if err != nil {
		return nil, task.Demand{}, err
	}
	if err := t.CheckFiles(); err != nil {
		return nil, task.Demand{}, err
	}
	demand, err := t.Demand(ctx, capacity)
	if err != nil {
		return nil, task.Demand{}, err
	}
	demand, err = t.FitMemory(demand, capacity)
	if err != nil {
		return nil, task.Demand{}, err
	}
	maps.Copy(capacity, demand.Cluster)
	if err := capacity.Lacks(demand.Need); err != nil {
		return nil, task.Demand{}, fmt.Errorf("task %s could never fit, even alone: %w", t.ID, err)
	}
	return t, demand, nil
}

// Submit stores a task, and starts it if it fits.
func (m *Manager) Submit(ctx context.Context, s Submission) (Task, error) {
	t, demand, err := m.admit(ctx, s.Source)
	if err != nil {
		return Task{}, &RefusedError{err}
	}
	// This early check spares the store a large upload. The one that counts is made again below.
	if err := m.withIndex(ctx, func() error { return m.checkIDFree(t.ID) }); err != nil {
		return Task{}, err
	}

	ctx = context.WithoutCancel(ctx) // A client that leaves must not leave half a task behind.
	r := record{
		Format:   format,
		ID:       t.ID,
		Key:      rand.Text(),
		Priority: t.Priority,
		Rounds:   t.Rounds,
		Need:     demand.Need,
		Slack:    demand.Slack,
		State:    Queued,
	}
	if err := m.enqueue(ctx, r, s, demand.Cluster); err != nil {
		_ = m.deleteIfOrphan(ctx, r.Key) // If this fails, a sweep deletes the uploaded files.
		return Task{}, err
	}
	m.reconcile(ctx)
	if s.Uploaded != nil {
		_ = m.deleteIfOrphan(ctx, r.Key) // This only removes the mark, as a sweep otherwise will.
	}
	return m.Task(ctx, r.ID)
}

// CheckID refuses a task whose id another task has, as Submit would.
func (m *Manager) CheckID(ctx context.Context, s Source) error {
	t, err := s.parse()
	if err != nil {
		return &RefusedError{err}
	}
	return m.withIndex(ctx, func() error { return m.checkIDFree(t.ID) })
}

// checkIDFree refuses an id that another task has. The caller holds m.mu.
func (m *Manager) checkIDFree(id string) error {
	other := m.tasks[id]
	if other == nil {
		return nil
	}
	return ConflictError(fmt.Sprintf("there is already a task %s (%s); give this one another id, or remove that one", id, other.State))
}

// enqueue stores a submission under r's key, and then adds r to the index.
// The pool learns the capacity of the task's Ray cluster, if it has one.
func (m *Manager) enqueue(ctx context.Context, r record, s Submission, cluster alloc.Amounts) error {
	if s.Uploaded != nil {
		if err := m.markOrphan(ctx, r.Key); err != nil {
			return err
		}
	}
	if err := m.recordsOf(r.Key).create(ctx, s); err != nil {
		return err
	}
	return m.withIndex(ctx, func() error {
		if err := m.checkIDFree(r.ID); err != nil {
			return err
		}
		m.resize(cluster)
		r.Serial = m.lastSerial + 1
		r.Submitted = m.store.Now()
		return m.put(ctx, r)
	})
}

// Allocate says how a task would be split if it were submitted.
// A trial may use the task's phones, so they are frozen meanwhile if they are free.
func (m *Manager) Allocate(ctx context.Context, s Source) (*runner.Allocation, error) {
	_, demand, err := m.admit(ctx, s)
	if err != nil {
		return nil, &RefusedError{err}
	}
	granted := demand.Need
	phones := maps.Clone(granted)
	maps.DeleteFunc(phones, func(r alloc.Resource, _ int64) bool { return r.Kind != alloc.Phones })

	owner := rand.Text()
	m.mu.Lock()
	if err := m.pool.Freeze(owner, phones); err != nil {
		granted.Add(phones, -1) // The phones are at work, so the job gets none.
	}
	job := Job{Source: s, Granted: granted, Memory: task.MemoryLimit(granted, m.pool.Capacity())}
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.pool.Release(owner)
		m.scheduleNeeded = true
	}()

	allocation, err := m.runner.Allocate(ctx, job)
	if err != nil {
		return nil, &RefusedError{err}
	}
	return allocation, nil
}

// Stop takes a task out of the queue, or ends it. It waits a while for the task to end, and then returns the task
// as it is. Stopping a task that has ended does nothing.
func (m *Manager) Stop(ctx context.Context, id string, conditions ...Precondition) (Task, error) {
	err := m.withIndex(ctx, func() error {
		r, err := m.find(id, conditions...)
		if err != nil {
			return err
		}
		switch r.State {
		case Queued:
			return m.put(ctx, r.released(Stopped, m.store.Now()))
		case Running:
			r.State = Stopping
			return m.put(ctx, r)
		}
		return nil
	})
	if err != nil {
		return Task{}, err
	}
	m.reconcile(ctx)

	deadline := time.Now().Add(finishTimeout)
	for {
		t, err := m.Task(ctx, id)
		if err != nil || t.State != Stopping {
			return t, err
		}
		if time.Now().After(deadline) || ctx.Err() != nil {
			return t, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Remove deletes a task that has ended, with its files, its log, its result and its model.
func (m *Manager) Remove(ctx context.Context, id string, conditions ...Precondition) error {
	var key string
	err := m.withIndex(ctx, func() error {
		r, err := m.find(id, conditions...)
		if err != nil {
			return err
		}
		if !r.State.Ended() {
			return ConflictError(fmt.Sprintf("task %s is %s; stop it first", id, r.State))
		}
		key = r.Key
		if err := m.markOrphan(ctx, key); err != nil {
			return err
		}
		return m.swap(ctx, id, nil)
	})
	if err != nil {
		return err
	}
	return m.deleteIfOrphan(context.WithoutCancel(ctx), key)
}
