package local

import (
	"context"
	"sync"

	"github.com/simdc/deviceflow/shelf"
)

// flowShelf implements [shelf.Shelf]. Only one commit runs at a time. Appends take turns to write, but wait for
// their syncs together. Appends, a commit and reads may all run at once, so that none waits for another's sync.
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
	// uploads has the names of the bodies that an append may claim. Removing the shelf empties it.
	uploads map[string]struct{}
	// written is the tail with the appends that still wait for the disk, and lastDurable the last write that must wait.
	written     tail
	lastDurable Pending

	mu sync.Mutex
	// tail is as far as readers may see the log.
	tail tail
	// generation counts the removals of the shelf.
	generation uint64
	// freedWeight is the weight that all commits have freed. It changes only while commitMu is held too.
	freedWeight int64
	cache       pageCache
	watcher     func(next uint64)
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
	value, err := get(s.engine, s.prefix.key(stateTag))
	if err != nil {
		return err
	}
	var last storedCommit
	if value != nil {
		last = decodeCommit(value)
	}
	err = s.engine.Scan(s.prefix.key(pageTag, last.tail.next+1), s.prefix.key(pageTag+1), func(key, value []byte) bool {
		page := s.prefix.parsePageKey(key)
		last.tail = tail{next: page.End, appendedWeight: int64(numberAt(value, 0)), lastArrival: toNanos(page.At)}
		return true
	})
	s.reset(last)
	return err
}

// reset makes the shelf's memory start from a commit. The caller holds all the shelf's mutexes, or is its only user.
func (s *flowShelf) reset(last storedCommit) {
	s.version = last.version
	s.keyOwners = map[string]keyOwner{}
	s.uploads = map[string]struct{}{}
	s.written = last.tail
	s.lastDurable = Settled{}
	s.tail = last.tail
	s.freedWeight = last.freedWeight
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
	if s.written.next > upTo {
		return shelf.ErrStale
	}
	if err := writeDurably(s.engine, []Op{{Key: []byte(s.prefix), End: s.prefix.end()}}); err != nil {
		return err
	}
	s.owner = 0
	s.fence++
	s.removed = true
	s.generation++
	s.cache.forget(s.written.next)
	s.reset(storedCommit{})
	return nil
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
