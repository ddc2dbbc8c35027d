package local

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// Store implements [shelf.Store] on an Engine.
type Store struct {
	company
	engine Engine
	now    func() time.Time

	mu      sync.Mutex
	shelves map[string]*flowShelf

	records     sync.Mutex
	recentBytes atomic.Int64
}

var _ shelf.Store = (*Store)(nil)

// New returns a store on an engine that is empty or has been passed to Recover. It owns the engine.
// Its time is the wall time at which it was opened, plus the monotonic time since.
func New(e Engine) *Store {
	opened := time.Now()
	return NewWithClock(e, func() time.Time { return opened.Add(time.Since(opened)).Round(0) })
}

// NewWithClock is New for a store that takes its time from now.
func NewWithClock(e Engine, now func() time.Time) *Store {
	return &Store{engine: e, now: now, shelves: map[string]*flowShelf{}}
}

// Recover checks the format of what e holds, and removes the bodies that a crash left unclaimed.
func Recover(e Engine) error {
	format, err := get(e, []byte(formatKey))
	switch {
	case err != nil:
		return err
	case format == nil:
		return e.Write([]Op{{Key: []byte(formatKey), Value: pack(nil, storeFormat)}}, true)
	case field(format, 0) != storeFormat:
		return fmt.Errorf("it has format %d, and this version reads %d", field(format, 0), storeFormat)
	}
	return sweepBodies(e, "")
}

// Shelf implements [shelf.Store].
func (s *Store) Shelf(_ context.Context, flow string) (shelf.Shelf, error) {
	sh, err := s.shelf(flow)
	if err != nil {
		return nil, err
	}
	sh.appending.Lock()
	defer sh.appending.Unlock()
	sh.removed = false
	return sh, nil
}

func (s *Store) shelf(flow string) (*flowShelf, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sh := s.shelves[flow]; sh != nil {
		return sh, nil
	}
	sh := &flowShelf{store: s, engine: s.engine, flow: flow, prefix: newPrefix(shelfSpace, flow), recent: recent{total: &s.recentBytes}}
	if err := sh.load(); err != nil {
		return nil, err
	}
	s.shelves[flow] = sh
	return sh, nil
}

// Remove implements [shelf.Store].
func (s *Store) Remove(_ context.Context, flow string, upTo uint64) error {
	sh, err := s.shelf(flow)
	if err != nil {
		return err
	}
	return sh.remove(upTo)
}

// Forget implements [shelf.Store].
func (s *Store) Forget(flow string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sh := s.shelves[flow]; sh != nil && sh.isRemoved() {
		delete(s.shelves, flow)
	}
}

// Records implements [shelf.Store].
func (s *Store) Records(_ context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	s.records.Lock()
	defer s.records.Unlock()
	p := newPrefix(recordSpace, set)
	revision, err := s.revision(p)
	if err != nil || revision == known {
		return nil, revision, err
	}
	records := map[string][]byte{}
	err = s.engine.Scan(p.key(recordTag), p.end(), func(key, value []byte) bool {
		records[string(key[len(p)+1:])] = bytes.Clone(value)
		return true
	})
	return records, revision, err
}

func (s *Store) revision(p prefix) (uint64, error) {
	value, err := get(s.engine, []byte(p))
	if value == nil {
		return 0, err
	}
	return field(value, 0), nil
}

// Swap implements [shelf.Store].
func (s *Store) Swap(_ context.Context, set string, revision uint64, changes map[string][]byte) error {
	s.records.Lock()
	defer s.records.Unlock()
	p := newPrefix(recordSpace, set)
	if stored, err := s.revision(p); err != nil || stored != revision {
		return cmp.Or(err, shelf.ErrStale)
	}
	ops := []Op{{Key: []byte(p), Value: pack(nil, revision+1)}}
	for name, value := range changes {
		ops = append(ops, Op{Key: append(p.key(recordTag), name...), Value: value})
	}
	return s.engine.Write(ops, true)
}

// DeleteSet implements [shelf.Store].
func (s *Store) DeleteSet(_ context.Context, set string) error {
	s.records.Lock()
	defer s.records.Unlock()
	p := newPrefix(recordSpace, set)
	return s.engine.Write([]Op{{Key: []byte(p), End: p.end()}}, true)
}

// Blobs implements [shelf.Store].
func (s *Store) Blobs() blob.Store { return s.engine.Blobs() }

// Now implements [shelf.Store].
func (s *Store) Now() time.Time { return s.now() }

// Check implements [shelf.Store].
func (s *Store) Check() error { return s.engine.Check() }

// Close implements [shelf.Store].
func (s *Store) Close() error { return s.engine.Close() }
