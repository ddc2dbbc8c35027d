package local

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// members implements [shelf.Members]. All the replicas of a local store are in this process, so nothing is stored.
type members struct {
	mu       sync.Mutex
	replicas map[shelf.ReplicaID]*replica
}

// A replica is the lease and the inbox of one member, or of one former member.
type replica struct {
	leaseEnd time.Time
	// payloads have been posted to the replica, and not yet received.
	payloads [][]byte
	posted   notify.Signal
}

// findOrAdd returns the entry of a replica. The caller holds mu.
func (m *members) findOrAdd(id shelf.ReplicaID) *replica {
	if m.replicas == nil {
		m.replicas = map[shelf.ReplicaID]*replica{}
	}
	if m.replicas[id] == nil {
		m.replicas[id] = &replica{posted: notify.New()}
	}
	return m.replicas[id]
}

// Heartbeat implements [shelf.Members].
func (m *members) Heartbeat(_ context.Context, id shelf.ReplicaID, ttl time.Duration) ([]shelf.ReplicaID, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.findOrAdd(id).leaseEnd = now.Add(ttl)
	leaseEnded := func(id shelf.ReplicaID) bool { return !m.replicas[id].leaseEnd.After(now) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.replicas)), leaseEnded), nil
}

// Post implements [shelf.Members].
func (m *members) Post(_ context.Context, to shelf.ReplicaID, payloads ...[]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.replicas[to]; r != nil {
		r.payloads = append(r.payloads, payloads...)
		r.posted.Wake()
	}
	return nil
}

// Receive implements [shelf.Members].
func (m *members) Receive(ctx context.Context, id shelf.ReplicaID) ([][]byte, error) {
	for {
		m.mu.Lock()
		r := m.findOrAdd(id)
		payloads := r.payloads
		r.payloads = nil
		m.mu.Unlock()
		if len(payloads) > 0 {
			return payloads, nil
		}
		select {
		case <-r.posted:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
