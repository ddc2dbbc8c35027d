package shelf

import (
	"context"
	"time"
)

// A ReplicaID names one run of one process. It is random, and never zero.
type ReplicaID uint64

// Records are the part of a Store that keeps named sets of small values, such as the flows' settings.
type Records interface {
	// Records returns a set and its revision, which is zero before the first Swap.
	// If the revision is still the known one, the map is nil.
	Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error)

	// Swap makes changes to a set atomically and adds one to its revision. If the set no longer has
	// the given revision, Swap fails with ErrStale. A nil value deletes its record.
	Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error
	// DeleteSet deletes a set with its revision, which is then zero again. It is safe to repeat.
	DeleteSet(ctx context.Context, set string) error
}

// Members are the part of a Store that knows which replicas are running, and carries payloads between them.
type Members interface {
	// Heartbeat gives a replica a lease for ttl, and returns the members: all replicas that have a lease, in
	// ascending order. A ttl of zero gives the lease up. If the store may have lost writes since the
	// replica's last heartbeat, Heartbeat does all that and returns ErrStale.
	Heartbeat(ctx context.Context, replica ReplicaID, ttl time.Duration) ([]ReplicaID, error)

	// Post sends payloads to a member. Payloads are lost, or repeated, only when something fails.
	Post(ctx context.Context, to ReplicaID, payloads ...[]byte) error

	// Receive waits for payloads to a replica, and returns them in the order in which they were posted.
	Receive(ctx context.Context, replica ReplicaID) ([][]byte, error)
}
