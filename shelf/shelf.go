// Package shelf is where messages wait: the contract that every store keeps, the stored form of a
// message, and the group commit that fills a store quickly.
//
// Each flow has a shelf, which is a numbered log with an index that is sorted by due time. A shelf knows nothing of
// rounds or strategies. Messages are appended in pages, and numbered from zero without gaps. One dispatcher at a time
// reads them and records its progress in atomic commits. A message that must wait longer than its
// neighbours is moved from the log to the index, so that its page can be freed.
//
// A ticket is a message that stands for a held request. It has no body, because the request stays with the process
// that has the device's connection. A replica is one of the processes that share a store.
//
// The contract has small parts, and each user of a store asks only for those that it needs: [Log], [Progress]
// and [Keys] for a shelf, with a [blob.Store] for its large bodies; [Records] and [Members] for a cluster.
// Package shelftest checks a store against each part.
package shelf

import (
	"context"
	"errors"
	"time"

	"github.com/simdc/deviceflow/shelf/blob"
)

var (
	// ErrFull means that a message would take its shelf past the cap on shelved bytes.
	ErrFull = errors.New("the shelf is full")
	// ErrRemoved means that a shelf's flow has been removed.
	ErrRemoved = errors.New("the flow has been removed")
	// ErrDamaged means that what is stored for a shelf is not as this program wrote it.
	ErrDamaged = errors.New("its stored state cannot be used")
	// ErrOwned means that another live process dispatches the shelf.
	ErrOwned = errors.New("another process dispatches this shelf")
	// ErrUnsafe means that a store's server is set up so that it can lose acknowledged messages.
	ErrUnsafe = errors.New("can lose acknowledged messages")
	// ErrStale means that a fence or a version is out of date. Nothing was changed.
	ErrStale = errors.New("changed by someone else")
)

// A Store keeps the shelves of all flows, and what the replicas that share it need to cooperate.
// All its methods, and those of its shelves, are safe for concurrent use.
type Store interface {
	Shelves
	Records
	Members

	// Blobs keeps large values that belong to no message, such as a task's files, until they are deleted.
	Blobs() blob.Store

	// Now is the time on which all users of the store agree. It does not follow steps of this
	// machine's wall clock.
	Now() time.Time

	// Check says why the store cannot take messages now, or returns nil.
	Check() error

	Close() error
}

// Shelves are the part of a Store that has a shelf for each flow.
type Shelves interface {
	// Shelf returns a flow's shelf, which is empty until something is appended.
	Shelf(ctx context.Context, flow string) (Shelf, error)

	// Remove deletes all that a flow's shelf holds, unless the shelf has received more than upTo messages
	// (ErrStale). The shelf's fences become stale and its numbering starts again. Appends fail with
	// ErrRemoved until Shelf is called for the flow again.
	Remove(ctx context.Context, flow string, upTo uint64) error

	// Forget frees the memory that this process keeps for a flow, after any process has removed that flow.
	// A Shelf that was returned for the flow before must not be used again.
	Forget(flow string)
}

// A Shelf holds the messages of one flow.
type Shelf interface {
	Log
	Progress
	Keys

	// Bodies keeps the bodies of Large messages durably, each under its [Origin.String]. A body stays from the
	// append that claims it until the commit that frees it. The store removes an unclaimed body in time.
	Bodies() blob.Store
}

// A DamageReporter is a Store that looks for damage to what it keeps. Such a store goes on working around the damage.
type DamageReporter interface {
	// Damage describes the damage that has been found, for as long as it affects anything. Otherwise it returns nil.
	Damage() error
}

// A SharedStore is a Store on a server that several replicas may use, and whose durability depends on how
// that server is run.
type SharedStore interface {
	Store

	// Audit asks the server for its settings now. Its error wraps ErrUnsafe if the server can lose
	// acknowledged messages.
	Audit(ctx context.Context) error

	// CheckDurable says why a durable append would be refused now although Check passes, or returns nil.
	CheckDurable() error
}
