package redis

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// replicaTimeout is how long Redis's replicas may take to confirm a write.
const replicaTimeout = callTimeout / 2

// refusal says why the master must not be given a durable write, or returns nil.
func (m master) refusal() error {
	if m.settings.unsafe != nil {
		return m.settings.unsafe
	}
	return m.replication.refusal
}

// CheckDurable says why an acknowledged message would be refused now although Redis is there and
// has room, or returns nil. It does not ask Redis.
func (s *Store) CheckDurable() error {
	for _, m := range s.inspector.latest.Load().masters {
		if err := m.refusal(); err != nil {
			return err
		}
	}
	return s.external.check()
}

// durableMaster returns the master that has a key, or an error if that master must not be given a durable write.
// It relies on an inspection that began after since.
func (s *Store) durableMaster(ctx context.Context, key string, since time.Time) (target, error) {
	s.health.needsDurability.Store(true)
	found, err := s.inspectionSince(ctx, since)
	if err != nil {
		return target{}, err
	}
	node, err := s.masterForKey(ctx, key)
	if err != nil {
		return target{}, err
	}
	m, inspected := found.masters[node.Options().Addr]
	if !inspected {
		return target{}, fmt.Errorf("the new master at %s has not been audited yet", node.Options().Addr)
	}
	if m.replication.wanted == 0 {
		return target{}, m.refusal()
	}
	return target{node: node, replicas: m.replication.wanted}, m.refusal()
}

// doDurably is do for a script whose result must outlast a crash and a failover. The script
// must write something even when it is repeated. As a rule this takes one round trip, like do.
func (s *Store) doDurably(ctx context.Context, c *call) *redis.Cmd {
	before, err := s.durableMaster(ctx, c.keys[0], s.lastConnected())
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	reply := s.doAt(ctx, before, c)
	if reply.Err() != nil {
		return reply
	}

	// The write may have made a new connection, to a server that no inspection has seen.
	since := s.lastConnected()
	if c.confirmed < before.replicas {
		since = time.Now() // The replica that did not confirm may have left.
	}
	after, err := s.durableMaster(ctx, c.keys[0], since)
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	if after.replicas > before.replicas { // A replica has joined, and must confirm too.
		return s.doDurably(ctx, c)
	}
	// A replica that has left need not confirm. But if all have left, one may have been promoted without the write.
	noneConfirmed := c.confirmed == 0 && before.replicas > 0
	if c.confirmed < after.replicas || noneConfirmed {
		reply.SetErr(fmt.Errorf("%d of Redis's replicas confirmed the write within %v, and %d had to",
			c.confirmed, replicaTimeout, before.replicas))
	}
	return reply
}
