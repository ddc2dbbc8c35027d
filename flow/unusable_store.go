package flow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/embedded"
	"github.com/simdc/deviceflow/shelf/memory"
)

// openFolder opens the embedded store. If that needs a repair, the proxy starts all the same, on a stand-in. Requests
// that no flow takes then still pass, and /readyz can say what is wrong.
func openFolder(dir string, log *slog.Logger) (shelf.Store, error) {
	store, err := embedded.Open(dir, log)
	if errors.Is(err, embedded.ErrNeedsRepair) {
		log.Error("the shelf is damaged, so all flows refuse their requests; its messages are left as they are", "error", err)
		return unusableStore{Store: memory.New(), cause: err}, nil
	}
	return store, err
}

// An unusableStore stands in for a store that cannot be opened. It keeps the file's flows in memory, so that
// their requests are recognized and refused. Whatever would make it pass for an empty store fails with the cause.
type unusableStore struct {
	shelf.Store
	cause error
}

// whyUnusable returns the cause if a store is a stand-in, and otherwise nil.
func whyUnusable(store shelf.Store) error {
	standIn, _ := store.(unusableStore)
	return standIn.cause
}

func (s unusableStore) Check() error { return s.cause }

func (s unusableStore) Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	if set != recordSet {
		return nil, 0, s.cause
	}
	return s.Store.Records(ctx, set, known)
}

func (s unusableStore) Shelf(ctx context.Context, flow string) (shelf.Shelf, error) {
	empty, err := s.Store.Shelf(ctx, flow)
	return unusableShelf{Shelf: empty, cause: s.cause}, err
}

type unusableShelf struct {
	shelf.Shelf
	cause error
}

// State fails in the way that stops a flow.
func (s unusableShelf) State(context.Context) ([]byte, uint64, error) {
	return nil, 0, fmt.Errorf("%w: %w", shelf.ErrDamaged, s.cause)
}

func (s unusableShelf) Append(context.Context, *shelf.Batch) (shelf.Receipt, error) {
	return shelf.Receipt{}, s.cause
}
