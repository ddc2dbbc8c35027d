package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/shelf"
)

const (
	indexSet = "tasks"
	format   = 1 // of a record, and of the sets that its key names
)

// A State is where a task is in its life.
type State string

// The states. The last three are final.
const (
	Queued    State = "queued"
	Running   State = "running"
	Stopping  State = "stopping"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Stopped   State = "stopped"
)

// Ended reports whether s is final.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Stopped }

// A record is a task in the index. It is small, since every replica keeps the whole index.
type record struct {
	Format   int           `json:"format"`
	ID       string        `json:"id"`
	Key      string        `json:"key"`    // random; it names the task's own sets of records
	Serial   uint64        `json:"serial"` // the order of submission
	Priority int           `json:"priority,omitempty"`
	Rounds   int           `json:"rounds"`
	Need     alloc.Amounts `json:"need"`
	Slack    alloc.Slack   `json:"slack,omitzero"`

	State   State           `json:"state"`
	Holder  shelf.ReplicaID `json:"holder,omitempty"`
	Attempt int             `json:"attempt,omitempty"` // counts the claims
	Crashes int             `json:"crashes,omitempty"` // attempts whose replica went without a word
	// Failures counts the attempts that ended with a retryable error since a round was last stored.
	Failures int    `json:"failures,omitempty"`
	Round    int    `json:"round,omitempty"` // the last finished, as of the end of an attempt
	Error    string `json:"error,omitempty"`

	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Claimed   time.Time `json:"claimed,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`

	stored []byte
}

func (r *record) request() alloc.Request {
	return alloc.Request{Priority: r.Priority, Resumed: r.Attempt > 0, Arrival: r.Serial, Need: r.Need}
}

// requestOf is what a queued task asks of this replica's pool as it is now. It needs mu held.
func (m *Manager) requestOf(r *record) alloc.Request {
	request := r.request()
	if r.Slack.Count > 0 {
		request.Need, _ = r.Slack.Trim(r.Need, m.pool.Capacity())
	}
	return request
}

// released returns r without a holder, in a new state. A task that was told to stop is not queued again.
func (r record) released(state State, now time.Time) record {
	if r.State == Stopping && state != Succeeded {
		state, r.Error = Stopped, ""
	}
	if r.State, r.Holder = state, 0; state.Ended() {
		r.Ended = now
	}
	return r
}

// locked calls work with mu held and the index up to date, and again if another replica's change came first.
func (m *Manager) locked(ctx context.Context, work func() error) error {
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

func (m *Manager) refresh(ctx context.Context) error {
	stored, revision, err := m.store.Records(ctx, indexSet, m.revision)
	if stored == nil {
		return err
	}
	for id, data := range stored {
		if known := m.tasks[id]; known != nil && bytes.Equal(known.stored, data) {
			known.stored = data // a store that keeps its copy gives the same memory again, which compares at once
			continue
		}
		r, err := decodeRecord(id, data)
		if err != nil {
			return err
		}
		m.follow(id, r)
	}
	for id := range m.tasks {
		if len(m.tasks) == len(stored) {
			break
		} else if stored[id] == nil {
			m.follow(id, nil)
		}
	}
	m.revision = revision
	return nil
}

func decodeRecord(id string, data []byte) (*record, error) {
	r := &record{stored: data}
	err := json.Unmarshal(data, r)
	if r.Format != format && (err == nil || r.Format > format) {
		err = fmt.Errorf("it has format %d, and this version reads %d", r.Format, format)
	}
	if err != nil {
		return nil, fmt.Errorf("read the stored task %s: %w", id, err)
	}
	return r, nil
}

// Check returns the error with which [Start] would refuse a store's queue. It changes nothing.
func Check(ctx context.Context, store shelf.Records) error {
	stored, _, err := store.Records(ctx, indexSet, 0)
	for id, data := range stored {
		if _, err := decodeRecord(id, data); err != nil {
			return err
		}
	}
	return err
}

// put stores a record, unless the index has changed since it was read.
func (m *Manager) put(ctx context.Context, r record) (err error) {
	if r.stored, err = json.Marshal(r); err != nil {
		return err
	}
	return m.swap(ctx, r.ID, &r, r.stored)
}

func (m *Manager) swap(ctx context.Context, id string, r *record, data []byte) error {
	if err := m.store.Swap(ctx, indexSet, m.revision, map[string][]byte{id: data}); err != nil {
		return err
	}
	m.revision++
	m.follow(id, r)
	return nil
}

// follow brings the queue, the pool and this replica's attempts in line with a task's record, or its removal.
func (m *Manager) follow(id string, r *record) {
	m.stale = true
	if old := m.tasks[id]; old != nil {
		m.states[old.State]--
		m.queue.Remove(old.request())
		m.pool.Release(old.Key)
		delete(m.tasks, id)
		delete(m.running, id)
		delete(m.waiting, old.Serial)
		if a := m.attempts[old.Key]; a != nil {
			a.follow(r)
			m.pool.Note(old.Key, old.Need) // until it has really ended
		}
	}
	if r == nil {
		return
	}
	m.tasks[id], m.serial = r, max(m.serial, r.Serial)
	m.states[r.State]++
	switch r.State {
	case Queued:
		m.waiting[r.Serial] = r
		m.queue.Add(m.requestOf(r))
	case Running, Stopping:
		m.running[id] = r
		m.freeze(r)
	}
}

// freeze notes what a running task takes from this replica's pool. Replicas share only clusters.
func (m *Manager) freeze(r *record) {
	frozen := maps.Clone(r.Need)
	if r.Holder != m.store.Self() && m.attempts[r.Key] == nil {
		maps.DeleteFunc(frozen, func(resource alloc.Resource, _ int64) bool { return cluster(resource) == "" })
	}
	m.pool.Note(r.Key, frozen)
}

// find needs mu held.
func (m *Manager) find(id string) (record, error) {
	if r := m.tasks[id]; r != nil {
		return *r, nil
	}
	return record{}, fmt.Errorf("task %q: %w", id, ErrNotFound)
}
