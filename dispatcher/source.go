package dispatcher

import (
	"context"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Source is where a Core reads its messages and its stored state. [shelf.Log] and [shelf.Progress] describe
// these methods. Every [shelf.Shelf] is a Source. So is a load test, which makes its messages as they are read.
type Source interface {
	Tail(ctx context.Context) (shelf.Tail, error)
	Pages(ctx context.Context, from uint64, limit int) ([]shelf.Page, error)
	Read(ctx context.Context, from uint64, maxBytes int) ([]shelf.Message, error)
	Due(ctx context.Context, from shelf.Slot, until time.Time, limit int) ([]shelf.Entry, time.Time, error)
	State(ctx context.Context) ([]byte, uint64, error)
}

// A Committer applies a Core's changes to the Core's Source, as [shelf.Progress] does.
type Committer interface {
	Commit(ctx context.Context, c *shelf.Commit) error
}
