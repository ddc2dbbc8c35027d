package local

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// Store implements [shelf.Store] on an Engine.
type Store struct {
	members
	engine Engine
	now    func() time.Time

	shelvesMu sync.Mutex
	shelves   map[string]*flowShelf
	// cachedBytes is how much the page caches of all the shelves hold.
	cachedBytes atomic.Int64

	// recordsMu makes each call on a set of records atomic.
	recordsMu sync.Mutex
}

var _ shelf.Store = (*Store)(nil)

// New returns a store on an engine that is empty or has been passed to Recover. The store owns the engine.
// Its time is the wall time at which it was opened, plus the monotonic time since.
func New(e Engine) *Store {
	opened := time.Now()
	return NewWithClock(e, func() time.Time { return opened.Add(time.Since(opened)).Round(0) })
}

// NewWithClock is New for a store that takes its time from now.
func NewWithClock(e Engine, now func() time.Time) *Store {
	return &Store{engine: e, now: now, shelves: map[string]*flowShelf{}}
}

// Recover deletes the uploads that a crash left in e.
func Recover(e Engine) error { return deleteUploads(e) }

// Blobs implements [shelf.Store].
func (s *Store) Blobs() blob.Store { return objects{engine: s.engine, space: blobSpace} }

// Damage implements [shelf.DamageReporter].
func (s *Store) Damage() error { return s.engine.Damage() }

// Now implements [shelf.Store].
func (s *Store) Now() time.Time { return s.now() }

// Check implements [shelf.Store].
func (s *Store) Check() error { return s.engine.Check() }

// Close implements [shelf.Store].
func (s *Store) Close() error { return s.engine.Close() }
