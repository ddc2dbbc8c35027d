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

// company tracks the holders that share a store. All are in this process, so none of it is stored.
type company struct {
	mu      sync.Mutex
	members map[shelf.ReplicaID]*member
}

type member struct {
	expires time.Time
	notes   [][]byte
	posted  notify.Signal
}

// member returns h's entry. The caller holds mu.
func (c *company) member(h shelf.ReplicaID) *member {
	if c.members == nil {
		c.members = map[shelf.ReplicaID]*member{}
	}
	if c.members[h] == nil {
		c.members[h] = &member{posted: notify.New()}
	}
	return c.members[h]
}

// Heartbeat implements [shelf.Store].
func (c *company) Heartbeat(_ context.Context, h shelf.ReplicaID, ttl time.Duration) ([]shelf.ReplicaID, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.member(h).expires = now.Add(ttl)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.members)), func(h shelf.ReplicaID) bool {
		return !c.members[h].expires.After(now)
	}), nil
}

// Post implements [shelf.Store].
func (c *company) Post(_ context.Context, to shelf.ReplicaID, notes ...[]byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.members[to]; m != nil {
		m.notes = append(m.notes, notes...)
		m.posted.Wake()
	}
	return nil
}

// Receive implements [shelf.Store].
func (c *company) Receive(ctx context.Context, h shelf.ReplicaID) ([][]byte, error) {
	for {
		c.mu.Lock()
		m := c.member(h)
		notes := m.notes
		m.notes = nil
		c.mu.Unlock()
		if len(notes) > 0 {
			return notes, nil
		}
		select {
		case <-m.posted:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
