package local

import (
	"context"
	"sync"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// flowShelf implements [shelf.Shelf]. Only one append runs at a time, and only one commit. But an append, a commit
// and reads may all run at once, so that none waits for another's sync.
//
// Each mutex guards the fields after it. Code that needs several takes them in the order in which they are declared.
type flowShelf struct {
	store  *Store
	engine Engine
	flow   string
	prefix prefix

	commitMu sync.Mutex
	// owner is the replica that dispatches the shelf, or zero.
	owner shelf.ReplicaID
	// fence is not stored, because only one process can use the engine, and its fences end with it.
	fence shelf.Fence
	// version is the version of the last commit.
	version uint64

	appendMu sync.Mutex
	removed  bool
	// keyOwners has the live keys. They are not stored, because their held requests end with this process.
	keyOwners map[string]keyOwner

	mu sync.Mutex
	// tail changes only while appendMu is held too, so an append may read it without mu.
	tail tail
	// freedWeight is the weight that all commits have freed. It changes only while commitMu is held too.
	freedWeight int64
	cache       pageCache
	appended    notify.Signal
}

// Shelf implements [shelf.Shelves].
func (s *Store) Shelf(_ context.Context, flow string) (shelf.Shelf, error) {
	sh, err := s.findOrLoadShelf(flow)
	if err != nil {
		return nil, err
	}
	sh.appendMu.Lock()
	defer sh.appendMu.Unlock()
	sh.removed = false
	return sh, nil
}

func (s *Store) findOrLoadShelf(flow string) (*flowShelf, error) {
	s.shelvesMu.Lock()
	defer s.shelvesMu.Unlock()
	if sh := s.shelves[flow]; sh != nil {
		return sh, nil
	}
	sh := &flowShelf{
		store:  s,
		engine: s.engine,
		flow:   flow,
		prefix: newPrefix(shelfSpace, flow),
		cache:  pageCache{totalBytes: &s.cachedBytes},
	}
	if err := sh.load(); err != nil {
		return nil, err
	}
	s.shelves[flow] = sh
	return sh, nil
}

// load reads the shelf's last commit and its tail from the engine. Nobody else may be using the shelf.
func (s *flowShelf) load() error {
	s.version = 0
	s.keyOwners = map[string]keyOwner{}
	s.tail = tail{}
	s.freedWeight = 0
	// The state and the tail are the shelf's last two keys.
	return s.engine.Scan(s.prefix.key(stateTag), s.prefix.end(), func(key, value []byte) bool {
		if tag := key[len(s.prefix)]; tag == stateTag {
			s.version = numberAt(value, 0)
			s.freedWeight = int64(numberAt(value, 1))
		} else {
			s.tail = decodeTail(value)
		}
		return true
	})
}

// Remove implements [shelf.Shelves].
func (s *Store) Remove(_ context.Context, flow string, upTo uint64) error {
	sh, err := s.findOrLoadShelf(flow)
	if err != nil {
		return err
	}
	return sh.remove(upTo)
}

func (s *flowShelf) remove(upTo uint64) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tail.next > upTo {
		return shelf.ErrStale
	}
	// The numbers will be used again. So the engine must first be given Garbage without DeadFrom, or it could
	// go on to delete new pages as part of the span that a commit reported as dead.
	s.engine.Reclaim(Garbage{From: []byte(s.prefix), To: s.prefix.end(), Size: s.tail.appendedWeight - s.freedWeight})
	if err := s.engine.Write([]Op{{Key: []byte(s.prefix), End: s.prefix.end()}}, true); err != nil {
		return err
	}
	s.owner = 0
	s.fence++
	s.removed = true
	s.cache.forget(s.tail.next)
	if err := s.load(); err != nil {
		return err
	}
	return deleteUnclaimedBodies(s.engine, s.flow)
}

// Forget implements [shelf.Shelves].
func (s *Store) Forget(flow string) {
	s.shelvesMu.Lock()
	defer s.shelvesMu.Unlock()
	if sh := s.shelves[flow]; sh != nil && sh.isRemoved() {
		delete(s.shelves, flow)
	}
}

func (s *flowShelf) isRemoved() bool {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	return s.removed
}
