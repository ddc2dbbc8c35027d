package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf"
)

// flowShelf implements [shelf.Shelf]. Most of its methods are one call of a script.
type flowShelf struct {
	store *Store
	flow  string
	keys  shelfKeys

	// appendMu makes appends take turns. The writer is for those that are not merged with other flows' appends.
	appendMu sync.Mutex
	writer   *writer

	// listedAt is when this process last listed the flow for sweeps.
	listedAt atomic.Pointer[time.Time]

	mu sync.Mutex
	// watcher is the function from Watch, or nil.
	watcher func(next uint64)
	view    view
}

// shelfKeys are a flow's keys, which the package comment describes.
type shelfKeys struct {
	prefix                         string
	meta, log, pages, entries      string
	keyOwners                      string
	bodies, garbage, removedBodies string
	// These are the keys that every call of lua/shelf.lua and lua/bodies.lua begins with.
	forShelfScript, forBodiesScript []string
}

func (s *Store) keysOf(flow string) shelfKeys {
	prefix := s.key("{" + flow + "}:")
	k := shelfKeys{
		prefix: prefix, meta: prefix + "meta", log: prefix + "log", pages: prefix + "pages", entries: prefix + "entries",
		keyOwners: prefix + "places", bodies: prefix + "bodies", garbage: prefix + "garbage", removedBodies: prefix + "removed",
	}
	k.forShelfScript = []string{k.meta, k.log, k.pages, prefix + "due", k.entries, k.keyOwners, k.bodies, k.garbage}
	k.forBodiesScript = []string{k.meta, k.bodies, k.garbage, k.removedBodies}
	return k
}

func (k *shelfKeys) ofBody(name string) string { return k.prefix + "body:" + name }

func (k *shelfKeys) ofBodies(origins []shelf.Origin) []string {
	var keys []string
	for _, origin := range origins {
		keys = append(keys, k.ofBody(origin.String()))
	}
	return keys
}

// findOrAddShelf returns this process's handle on a flow's shelf. It does not ask Redis.
func (s *Store) findOrAddShelf(flow string) *flowShelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sh := s.shelves[flow]; sh != nil {
		return sh
	}
	sh := &flowShelf{store: s, flow: flow, keys: s.keysOf(flow)}
	sh.writer = newWriter(sh.keys.prefix)
	s.shelves[flow] = sh
	s.shelfCount.Add(1)
	return sh
}

// run runs one operation of lua/shelf.lua that is small, as is its reply.
func (s *flowShelf) run(ctx context.Context, args ...any) *redis.Cmd {
	return s.store.do(ctx, &call{script: shelfScript, keys: s.keys.forShelfScript, args: args})
}

// readMeta reads some fields of the meta hash into a struct.
func (s *flowShelf) readMeta(ctx context.Context, into any, fields ...string) error {
	reply := s.store.client.HMGet(ctx, s.keys.meta, fields...)
	if reply.Err() != nil {
		return s.store.translateError(reply.Err())
	}
	if err := reply.Scan(into); err != nil {
		return fmt.Errorf("%w: %s: %w", shelf.ErrDamaged, s.keys.meta, err)
	}
	return nil
}

// Shelf implements [shelf.Shelves].
func (s *Store) Shelf(ctx context.Context, flow string) (shelf.Shelf, error) {
	sh := s.findOrAddShelf(flow)
	err := s.translateError(s.client.HDel(ctx, sh.keys.meta, "removed").Err())
	if errors.Is(err, shelf.ErrDamaged) {
		return sh, nil // Each use of the shelf reports the damage, and its flow can still be removed.
	}
	return sh, err
}

// Remove implements [shelf.Shelves].
func (s *Store) Remove(ctx context.Context, flow string, upTo uint64) error {
	sh := s.findOrAddShelf(flow)
	if err := sh.listForSweeps(ctx); err != nil {
		return err
	}
	sh.updateView(sh.currentView().fence, (*view).forgetAllPages)
	keys := slices.Concat(sh.keys.forShelfScript, []string{sh.keys.removedBodies})
	if err := s.do(ctx, &call{script: shelfScript, keys: keys, args: []any{"remove", upTo, rand.Text()}}).Err(); err != nil {
		return err
	}
	// The flow is gone. If deleting its bodies fails, a later sweep does that.
	if _, err := s.tidy(ctx, &sh.keys); err != nil {
		s.log.Warn("the bodies of a removed flow will be deleted later", "flow", flow, "error", err)
	}
	s.sweeper.request(flow)
	return nil
}

// Forget implements [shelf.Shelves].
func (s *Store) Forget(flow string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.shelves, flow)
	s.shelfCount.Store(int64(len(s.shelves)))
}
