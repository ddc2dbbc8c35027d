// Package cluster makes one process a member of the replicas that share a store.
//
// Each replica keeps a lease in the store, and learns from each renewal who the other members are. All members
// work out the same owner for a name, so no replica is in charge. A single process runs the same code, as the
// only member. Package rpc carries calls between members.
//
// It serves the deviceflow command, and its names may change in any release.
package cluster

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// A Node is this process's place in the cluster. Its methods are safe for concurrent use.
type Node struct {
	// The store's records and blobs are what the members share, besides the shelves.
	records
	store shelf.Store

	id  shelf.ReplicaID
	log *slog.Logger
	// shared is set if other processes can use the store, and so take over when this node's lease lapses.
	shared  bool
	onLapse func()

	// renewing is held during a renewal. Readers use lease without it, so they never wait for the store.
	renewing sync.Mutex
	lease    atomic.Pointer[Lease]
}

// records lets Node embed shelf.Records, whose own name would hide its method Records.
type records = shelf.Records

// NewNode returns a node that has not joined yet. The caller keeps the store, and closes it.
//
// The node calls onLapse when it finds that it has been without a lease in a shared store, so that other
// members may have taken it for dead. That can be more than once for one lapse.
func NewNode(store shelf.Store, log *slog.Logger, onLapse func()) *Node {
	_, shared := store.(shelf.SharedStore)
	id := shelf.ReplicaID(rand.Uint64() | 1) // An id is never zero.
	return &Node{records: store, store: store, id: id, log: log, shared: shared, onLapse: onLapse}
}

// Self names this replica.
func (n *Node) Self() shelf.ReplicaID { return n.id }

// Now is the time on which all members agree.
func (n *Node) Now() time.Time { return n.store.Now() }

// Blobs returns the store of large values that all members share.
func (n *Node) Blobs() blob.Store { return n.store.Blobs() }

// Lease returns the result of the last renewal. It is nil until the node has joined.
func (n *Node) Lease() *Lease { return n.lease.Load() }

// Leased reports whether the others still count this replica as a member.
func (n *Node) Leased() bool { return !n.shared || n.Lease().valid() }

// Others returns the members apart from this one.
func (n *Node) Others() []shelf.ReplicaID {
	isSelf := func(member shelf.ReplicaID) bool { return member == n.id }
	return slices.DeleteFunc(slices.Clone(n.Lease().Members), isSelf)
}

// Gone reports whether a replica that was running at a time, by the store's clock, has since been seen without a lease.
func (n *Node) Gone(replica shelf.ReplicaID, since time.Time) bool {
	lease := n.Lease()
	if slices.Contains(lease.Members, replica) {
		return false
	}
	// In a shared store, the replica may have joined after the members were listed.
	return !n.shared || since.Before(lease.listedAt)
}

// Alone reports whether no other replica uses the store. It may be called before Join.
func (n *Node) Alone(ctx context.Context) (bool, error) {
	if lease := n.Lease(); lease != nil {
		return len(lease.Members) <= 1, nil
	}
	members, err := n.store.Heartbeat(ctx, n.id, 0)
	return err == nil && len(members) == 0, err
}
