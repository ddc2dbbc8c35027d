package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// flowShelf implements [shelf.Shelf]. Most of its methods are one call of lua/shelf.lua.
type flowShelf struct {
	store *Store
	flow  string
	// keyPrefix begins each of the shelf's keys.
	keyPrefix string
	// keys are the keys that every call of the script gets, in the order in which the script expects them.
	keys []string

	// Redis keeps the receipt of this process's last append under receiptKey, with that append's serial number.
	// An append that is sent twice gets the same receipt again. Since only one is kept, appends take turns.
	appendMu     sync.Mutex
	receiptKey   string
	appendSerial uint64

	mu       sync.Mutex
	appended notify.Signal
	view     view
}

// findOrAddShelf returns this process's handle on a flow's shelf. It does not ask Redis.
func (s *Store) findOrAddShelf(flow string) *flowShelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sh := s.shelves[flow]; sh != nil {
		return sh
	}
	sh := &flowShelf{store: s, flow: flow, keyPrefix: s.key("{" + flow + "}:")}
	for _, name := range []string{"meta", "log", "pages", "due", "entries", "places", "bodies"} {
		sh.keys = append(sh.keys, sh.keyPrefix+name)
	}
	sh.receiptKey = sh.keyPrefix + "last:" + rand.Text()
	s.shelves[flow] = sh
	return sh
}

func (s *flowShelf) metaKey() string { return s.keys[0] }

// run runs one operation of lua/shelf.lua, with moreKeys after the shelf's own keys.
func (s *flowShelf) run(ctx context.Context, moreKeys []string, args ...any) *redis.Cmd {
	return s.store.run(ctx, shelfScript, slices.Concat(s.keys, moreKeys), args...)
}

// readMeta reads some fields of the meta hash into a struct.
func (s *flowShelf) readMeta(ctx context.Context, into any, fields ...string) error {
	reply := s.store.client.HMGet(ctx, s.metaKey(), fields...)
	if reply.Err() != nil {
		return s.store.translateError(reply.Err())
	}
	if err := reply.Scan(into); err != nil {
		return fmt.Errorf("%w: %s: %w", shelf.ErrDamaged, s.metaKey(), err)
	}
	return nil
}

// Shelf implements [shelf.Shelves].
func (s *Store) Shelf(ctx context.Context, flow string) (shelf.Shelf, error) {
	sh := s.findOrAddShelf(flow)
	err := s.translateError(s.client.HDel(ctx, sh.metaKey(), "removed").Err())
	if errors.Is(err, shelf.ErrDamaged) {
		return sh, nil // Each use of the shelf reports the damage, and its flow can still be removed.
	}
	return sh, err
}

// Remove implements [shelf.Shelves].
func (s *Store) Remove(ctx context.Context, flow string, upTo uint64) error {
	sh := s.findOrAddShelf(flow)
	sh.updateView(sh.currentView().fence, func(v *view) { v.prefetched = nil })
	bodyKeys, err := sh.run(ctx, nil, "remove", upTo).StringSlice()
	if err != nil || len(bodyKeys) == 0 {
		return err
	}
	return s.client.Unlink(ctx, append(bodyKeys, sh.keyPrefix+"bodies")...).Err()
}

// Forget implements [shelf.Shelves].
func (s *Store) Forget(flow string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.shelves, flow)
}
