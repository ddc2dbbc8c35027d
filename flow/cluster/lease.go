package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// HeartbeatInterval is how often a member renews its lease.
	HeartbeatInterval = 400 * time.Millisecond
	// LeaseTime is how long a silent replica stays a member. With one HeartbeatInterval, it bounds a takeover.
	LeaseTime = 2 * time.Second
)

// A Lease is what a node learned from one renewal. It does not change.
//
// A replica's fences are good only while it has a lease, since the others take over the flows of a replica that has none.
type Lease struct {
	// Members are the replicas that have a lease, in ascending order.
	Members []shelf.ReplicaID
	// Term counts the node's lapses. Within one term, the node has had a lease without a break.
	Term int

	termBegan time.Time
	// listedAt is the store's time just before it listed Members.
	listedAt time.Time
	// expires is by this machine's monotonic clock. It comes before the store lets the lease run out.
	expires time.Time
}

func (l *Lease) valid() bool { return time.Now().Before(l.expires) }

// Holds reports whether the lease is valid now, and has not lapsed since it had the given term.
func (l *Lease) Holds(term int) bool { return l.Term == term && l.valid() }

// Settled reports whether the term has lasted so long that Members is complete. After an outage of the store,
// the other replicas need a while to renew their leases too.
func (l *Lease) Settled() bool { return time.Since(l.termBegan) > LeaseTime }

// Owner returns the member that is responsible for a name, or zero if there are no members. It uses rendezvous
// hashing, so when a replica comes or goes, only its own names move.
func (l *Lease) Owner(name string) shelf.ReplicaID {
	var (
		owner shelf.ReplicaID
		best  uint64
		hash  xxhash.Digest
	)
	for _, member := range l.Members {
		hash.ResetWithSeed(uint64(member))
		_, _ = hash.WriteString(name)
		if score := hash.Sum64(); score >= best {
			owner, best = member, score
		}
	}
	return owner
}

// Join gets the node its first lease. It waits out trouble with the store, and fails only if ctx ends.
func (n *Node) Join(ctx context.Context) error {
	for {
		if _, err := n.Renew(ctx); err == nil {
			return nil
		}
		// The store has logged the cause.
		select {
		case <-time.After(HeartbeatInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// KeepAlive renews the lease at each heartbeat until stop closes. After each renewal it calls renewed, which must
// not wait, or slow work could lose the lease. The argument changed is as in [Node.Renew].
func (n *Node) KeepAlive(ctx context.Context, stop <-chan struct{}, renewed func(changed bool)) {
	heartbeats := time.Tick(HeartbeatInterval)
	for {
		select {
		case <-heartbeats:
		case <-stop:
			return
		}
		// The store logs the cause of a failure, and the next heartbeat tries again.
		if changed, err := n.Renew(ctx); err == nil {
			renewed(changed)
		}
	}
}

// Renew renews the lease now, and reports whether the members or the term have changed.
func (n *Node) Renew(ctx context.Context) (changed bool, err error) { return n.renew(ctx, LeaseTime) }

// Leave gives the lease up, so that the others can take over at once. If it fails, the lease runs out by itself.
func (n *Node) Leave(ctx context.Context) error {
	_, err := n.renew(ctx, 0)
	return err
}

// NoticeLapse calls the node's onLapse if the lease has run out. A process that was frozen can so learn of
// the lapse before its next heartbeat.
func (n *Node) NoticeLapse() {
	if !n.Leased() {
		n.onLapse()
	}
}

func (n *Node) renew(ctx context.Context, ttl time.Duration) (changed bool, err error) {
	n.renewing.Lock()
	defer n.renewing.Unlock()
	// A renewal that was called off while it waited for the lock must not undo Leave.
	if err := ctx.Err(); err != nil {
		return false, err
	}
	next := Lease{termBegan: time.Now(), listedAt: n.store.Now(), expires: time.Now().Add(ttl)}
	next.Members, err = n.store.Heartbeat(ctx, n.id, ttl)
	storeLostWrites := errors.Is(err, shelf.ErrStale)

	last := n.Lease()
	lapsed := last != nil && (storeLostWrites || !last.valid())
	if lapsed && n.shared {
		n.onLapse()
	}
	if err != nil && !storeLostWrites {
		return false, err
	}
	if lapsed {
		next.Term, next.termBegan = last.Term+1, time.Now()
	} else if last != nil {
		next.Term, next.termBegan = last.Term, last.termBegan
	}
	n.lease.Store(&next)

	membersChanged := last != nil && !slices.Equal(last.Members, next.Members)
	if membersChanged && ttl > 0 {
		n.log.Info("replicas changed", "living", len(next.Members))
	}
	return lapsed || membersChanged, nil
}
