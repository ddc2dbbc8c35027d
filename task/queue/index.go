package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/shelf"
)

// indexSet is the set that has a [record] for each task, by the task's id.
const indexSet = "tasks"

// Check returns the error with which [Start] would refuse a store's queue. It changes nothing.
func Check(ctx context.Context, store shelf.Records) error {
	stored, _, err := store.Records(ctx, indexSet, 0)
	if err != nil {
		return err
	}
	for id, data := range stored {
		if _, err := decodeRecord(id, data); err != nil {
			return err
		}
	}
	return nil
}

// withIndex calls work with mu held and the index up to date.
// It calls work again if work fails because another replica changed the index first.
func (m *Manager) withIndex(ctx context.Context, work func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		if err := m.refresh(ctx); err != nil {
			return err
		}
		if err := work(); !errors.Is(err, shelf.ErrStale) {
			return err
		}
	}
}

// refresh applies the changes that the stored index has had since the manager's revision. The caller holds m.mu.
func (m *Manager) refresh(ctx context.Context) error {
	stored, revision, err := m.store.Records(ctx, indexSet, m.revision)
	if stored == nil { // The index is unchanged, or could not be read.
		return err
	}
	for id, data := range stored {
		if known := m.tasks[id]; known != nil && bytes.Equal(known.encoded, data) {
			known.encoded = data // A store that caches its records returns this memory again, which compares at once.
			continue
		}
		r, err := decodeRecord(id, data)
		if err != nil {
			return err
		}
		m.apply(id, r)
	}
	for id := range m.tasks {
		if len(m.tasks) == len(stored) { // No removed task is left.
			break
		}
		if stored[id] == nil {
			m.apply(id, nil)
		}
	}
	m.revision = revision
	return nil
}

// put stores a record, unless the index has changed since it was read. The caller holds m.mu.
func (m *Manager) put(ctx context.Context, r record) (err error) {
	if r.encoded, err = json.Marshal(r); err != nil {
		return err
	}
	return m.swap(ctx, r.ID, &r)
}

// swap replaces a task's record with r, or removes it if r is nil. The caller holds m.mu.
func (m *Manager) swap(ctx context.Context, id string, r *record) error {
	var data []byte
	if r != nil {
		data = r.encoded
	}
	if err := m.store.Swap(ctx, indexSet, m.revision, map[string][]byte{id: data}); err != nil {
		return err
	}
	m.revision++
	m.apply(id, r)
	return nil
}

// apply brings the queue, the pool and this replica's attempts in line with a task's new record.
// A nil record means that the task has been removed. The caller holds m.mu.
func (m *Manager) apply(id string, r *record) {
	m.scheduleNeeded = true
	if old := m.tasks[id]; old != nil {
		m.stateCounts[old.State]--
		m.queue.Remove(old.request())
		m.pool.Release(old.Key)
		delete(m.tasks, id)
		delete(m.running, id)
		delete(m.queued, old.Serial)
		if a := m.attempts[old.Key]; a != nil {
			a.recordChanged(r)
			m.pool.Record(old.Key, old.Need) // The attempt keeps its resources until it has really ended.
		}
	}
	if r == nil {
		return
	}
	m.tasks[id] = r
	m.lastSerial = max(m.lastSerial, r.Serial)
	m.stateCounts[r.State]++
	switch r.State {
	case Queued:
		m.queued[r.Serial] = r
		m.queue.Add(m.trimmedRequest(r))
	case Running, Stopping:
		m.running[id] = r
		m.freeze(r)
	}
}

// trimmedRequest is what a queued task asks of this replica's pool at the pool's present size. The caller holds m.mu.
func (m *Manager) trimmedRequest(r *record) alloc.Request {
	request := r.request()
	if r.Slack.Count > 0 {
		request.Need, _ = r.Slack.Trim(r.Need, m.pool.Capacity())
	}
	return request
}

// takesFromPool reports whether a running task's need of a resource counts in this replica's pool. For a task on another
// replica, that is so only for Ray clusters, since replicas share nothing else. The caller holds m.mu.
func (m *Manager) takesFromPool(r *record, resource alloc.Resource) bool {
	return r.Replica == m.store.Self() || m.attempts[r.Key] != nil || clusterOf(resource) != ""
}

// freeze notes what a running task takes from this replica's pool. The caller holds m.mu.
func (m *Manager) freeze(r *record) {
	frozen := maps.Clone(r.Need)
	maps.DeleteFunc(frozen, func(resource alloc.Resource, _ int64) bool { return !m.takesFromPool(r, resource) })
	m.pool.Record(r.Key, frozen)
}

// find returns a copy of a task's record, if the conditions hold for it. The caller holds m.mu.
func (m *Manager) find(id string, conditions ...Precondition) (record, error) {
	r := m.tasks[id]
	if r == nil {
		return record{}, fmt.Errorf("task %q: %w", id, ErrNotFound)
	}
	for _, holds := range conditions {
		if !holds(r.etag()) {
			return record{}, fmt.Errorf("task %s was left alone: %w", id, ErrReplaced)
		}
	}
	return *r, nil
}
