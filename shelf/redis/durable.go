package redis

import (
	"context"
	"fmt"
	"slices"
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
	return nil
}

// A target is the master that a durable write goes to.
type target struct {
	node *redis.Client
	// replicas is how many of the master's replicas must confirm the write.
	replicas int
}

// durableMaster returns the shelf's master, or an error if that master must not be given a durable write.
// It relies on an inspection that began after since.
func (s *flowShelf) durableMaster(ctx context.Context, since time.Time) (target, error) {
	s.store.health.needsDurability.Store(true)
	found, err := s.store.inspectionSince(ctx, since)
	if err != nil {
		return target{}, err
	}
	node, err := s.store.masterForKey(ctx, s.metaKey())
	if err != nil {
		return target{}, err
	}
	m, inspected := found.masters[node.Options().Addr]
	if !inspected {
		return target{}, fmt.Errorf("the new master at %s has not been audited yet", node.Options().Addr)
	}
	return target{node: node, replicas: m.replication.wanted}, m.refusal()
}

// runDurably is run for an operation whose result must outlast a crash and a failover. The operation
// must write something even when it is repeated. As a rule this takes one round trip, like run.
func (s *flowShelf) runDurably(ctx context.Context, moreKeys []string, args ...any) *redis.Cmd {
	before, err := s.durableMaster(ctx, s.store.lastConnected())
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	cmd, confirmed := s.runAndWait(ctx, before, moreKeys, args)
	if cmd.Err() != nil {
		return cmd
	}

	// The write may have made a new connection, to a server that no inspection has seen.
	since := s.store.lastConnected()
	if confirmed < before.replicas {
		since = time.Now() // The replica that did not confirm may have left.
	}
	after, err := s.durableMaster(ctx, since)
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	if after.replicas > before.replicas { // A replica has joined, and must confirm too.
		return s.runDurably(ctx, moreKeys, args...)
	}
	// A replica that has left need not confirm. But if all have left, one may have been promoted without the write.
	noneConfirmed := confirmed == 0 && before.replicas > 0
	if confirmed < after.replicas || noneConfirmed {
		cmd.SetErr(fmt.Errorf("%d of Redis's replicas confirmed the write within %v, and %d had to",
			confirmed, replicaTimeout, before.replicas))
	}
	return cmd
}

// runAndWait is run, and also returns how many replicas have the result. They then have all earlier
// writes to that master too, such as the chunks of a large body.
func (s *flowShelf) runAndWait(ctx context.Context, to target, moreKeys []string, args []any) (*redis.Cmd, int) {
	if to.replicas == 0 {
		return s.run(ctx, moreKeys, args...), 0
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var cmd, wait *redis.Cmd
	// WAIT covers the writes of its own connection, so the two commands go as one pipeline.
	send := func(eval func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd) error {
		pipeline := to.node.Pipeline()
		cmd = eval(ctx, pipeline, slices.Concat(s.keys, moreKeys), args...)
		wait = pipeline.Do(ctx, "WAIT", to.replicas, replicaTimeout.Milliseconds())
		_, err := pipeline.Exec(ctx)
		return err
	}
	err := send(shelfScript.EvalSha)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		err = send(shelfScript.Eval)
	}
	if err != nil {
		s.store.reloadCluster(ctx) // The shelf may have moved to another master.
	}
	cmd.SetErr(s.store.translateError(err))
	confirmed, _ := wait.Int() // Its error is the pipeline's.
	return cmd, confirmed
}
