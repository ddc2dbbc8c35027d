package flow

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/redis"
)

// storeCalls is how many flows deal with the store at once, so that their round trips overlap.
const storeCalls = 32

// openStore opens a Redis or, if server is nil, a folder.
func openStore(ctx context.Context, folder string, server *redis.Options, log *slog.Logger) (shelf.Store, error) {
	if server == nil {
		return openFolder(cmp.Or(folder, DefaultShelf), log)
	}
	store, err := redis.Open(ctx, server, log)
	if err != nil {
		return nil, err
	}
	return store, nil
}

// auditStore says why a store is no place for acknowledged messages, or returns nil.
func auditStore(ctx context.Context, store shelf.Store) error {
	server, shared := store.(shelf.SharedStore)
	if !shared {
		return nil
	}
	err := server.Audit(ctx)
	if errors.Is(err, shelf.ErrUnsafe) {
		return &ConfigError{Err: err}
	}
	return err
}

// checkStore says why a store cannot take the messages of some flows now, or has lost some, or returns nil.
// Only flows that acknowledge need the store to be durable.
func checkStore(store shelf.Store, flows []*runningFlow) error {
	if err := store.Check(); err != nil {
		return err
	}
	server, shared := store.(shelf.SharedStore)
	if !shared {
		return storeDamage(store)
	}
	err := server.CheckDurable()
	acknowledges := func(f *runningFlow) bool { return f.settings().Reply == Ack }
	if err != nil && slices.ContainsFunc(flows, acknowledges) {
		return err
	}
	return nil
}
