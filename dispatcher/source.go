package dispatcher

import (
	"context"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Source is what a Core reads. Every [shelf.Shelf] is one, and [shelf.Log] and [shelf.Progress] describe these methods.
// A load test is another: it makes its messages as they are read.
type Source interface {
	Tail(ctx context.Context) (shelf.Tail, error)
	Pages(ctx context.Context, from uint64, limit int) ([]shelf.Page, error)
	Read(ctx context.Context, from uint64, maxBytes int) ([]shelf.Message, error)
	Due(ctx context.Context, from shelf.Slot, until time.Time, limit int) ([]shelf.Entry, time.Time, error)
	State(ctx context.Context) ([]byte, uint64, error)
}

// A Committer applies a Core's changes to its Source, as [shelf.Progress] does.
type Committer interface {
	Commit(ctx context.Context, c *shelf.Commit) error
}
