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

// A Submission is a task file and where its other files are.
type Submission struct {
	Source
	// Uploaded, if not nil, is files that will not last. Dir is among them.
	Uploaded *archive.Files
}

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
	r := record{Format: format, ID: t.ID, Key: rand.Text(), Priority: t.Priority, Rounds: t.Rounds, Need: demand.Need, Slack: demand.Slack, State: Queued}
	idIsFree := func() error {
		if other := m.tasks[r.ID]; other != nil {
			return ConflictError(fmt.Sprintf("there is already a task %s (%s); give this one another id (--id), or remove that one", r.ID, other.State))
		}
		return nil
	}
	if err := m.locked(ctx, idIsFree); err != nil {
		return Task{}, err
	}

	ctx = context.WithoutCancel(ctx) // a client that leaves must not leave half a task
	if err = m.keep(ctx, r.Key, s); err == nil {
		err = m.locked(ctx, func() error {
			if err := idIsFree(); err != nil {
				return err
			}
			m.resize(demand.Cluster)
			r.Serial, r.Submitted = m.serial+1, m.store.Now()
			return m.put(ctx, r)
		})
	}
	if err == nil {
		m.tend(ctx)
	}
	if err != nil || s.Uploaded != nil {
		_ = m.settle(ctx, r.Key) // or a sweep will
	}
	if err != nil {
		return Task{}, err
	}
	return m.Task(ctx, r.ID)
}

func (m *Manager) keep(ctx context.Context, key string, s Submission) (err error) {
	var archive []byte
	if s.Uploaded != nil {
		s.Dir = s.Uploaded.Dir
		if archive, err = s.Uploaded.Zip(); err != nil {
			return err
		}
		if err := m.markLoose(ctx, key, &looseNote{m.store.Self(), m.store.Now()}); err != nil {
			return err
		}
	}
	return locker{m.store, key}.fill(ctx, s.Source, archive)
}

// Allocate says how a task would be split if it were submitted. Its phones are frozen meanwhile,
// if they are free, since a trial may use them.
func (m *Manager) Allocate(ctx context.Context, s Source) (*runner.Allocation, error) {
	_, demand, err := m.admit(ctx, s)
	if err != nil {
		return nil, &RefusedError{err}
	}
	owner, phones := rand.Text(), maps.Clone(demand.Need)
	maps.DeleteFunc(phones, func(r alloc.Resource, _ int64) bool { return r.Kind != alloc.Phones })
	m.mu.Lock()
	if m.pool.Freeze(owner, phones) != nil {
		demand.Need.Add(phones, -1)
	}
	job := Job{Source: s, Granted: demand.Need, Memory: task.MemoryLimit(demand.Need, m.pool.Capacity())}
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.pool.Release(owner)
		m.stale = true
	}()
	allocation, err := m.runner.Allocate(ctx, job)
	if err != nil {
		return nil, &RefusedError{err}
	}
	return allocation, nil
}

// Stop takes a task out of the queue, or ends it. It waits for that a while, and then returns the task
// as it is. Stopping a task that has ended does nothing.
func (m *Manager) Stop(ctx context.Context, id string) (Task, error) {
	err := m.locked(ctx, func() error {
		switch r, err := m.find(id); r.State {
		case Queued:
			return m.put(ctx, r.released(Stopped, m.store.Now()))
		case Running:
			r.State = Stopping
			return m.put(ctx, r)
		default:
			return err
		}
	})
	if err != nil {
		return Task{}, err
	}
	m.tend(ctx)
	for giveUp := time.Now().Add(windUp); ; time.Sleep(10 * time.Millisecond) {
		if t, err := m.Task(ctx, id); err != nil || t.State != Stopping || time.Now().After(giveUp) || ctx.Err() != nil {
			return t, err
		}
	}
}

// Remove deletes a task that has ended, with its files, its log and its result.
func (m *Manager) Remove(ctx context.Context, id string) error {
	var key string
	err := m.locked(ctx, func() error {
		r, err := m.find(id)
		if err != nil {
			return err
		}
		if !r.State.Ended() {
			return ConflictError(fmt.Sprintf("task %s is %s; stop it first", id, r.State))
		}
		key = r.Key
		if err := m.markLoose(ctx, key, &looseNote{m.store.Self(), m.store.Now()}); err != nil {
			return err
		}
		return m.swap(ctx, id, nil, nil)
	})
	if err != nil {
		return err
	}
	return m.settle(context.WithoutCancel(ctx), key)
}
