package local

import (
	"bytes"
	"context"

	"github.com/simdc/deviceflow/shelf"
)

// Records implements [shelf.Records].
func (s *Store) Records(_ context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	s.recordsMu.Lock()
	defer s.recordsMu.Unlock()
	p := newPrefix(recordSpace, set)
	revision, err := s.revision(p)
	if err != nil || revision == known {
		return nil, revision, err
	}
	records := map[string][]byte{}
	err = s.engine.Scan(p.key(recordTag), p.end(), func(key, value []byte) bool {
		records[string(p.afterTag(key))] = bytes.Clone(value)
		return true
	})
	return records, revision, err
}

// revision returns the revision of the set that has the prefix p. It is zero if there is no such set.
func (s *Store) revision(p prefix) (uint64, error) {
	value, err := get(s.engine, []byte(p))
	if value == nil {
		return 0, err
	}
	return numberAt(value, 0), nil
}

// Swap implements [shelf.Records].
func (s *Store) Swap(_ context.Context, set string, revision uint64, changes map[string][]byte) error {
	s.recordsMu.Lock()
	defer s.recordsMu.Unlock()
	p := newPrefix(recordSpace, set)
	stored, err := s.revision(p)
	if err != nil {
		return err
	}
	if stored != revision {
		return shelf.ErrStale
	}
	ops := []Op{{Key: []byte(p), Value: appendNumbers(nil, revision+1)}}
	for name, value := range changes {
		ops = append(ops, Op{Key: append(p.key(recordTag), name...), Value: value})
	}
	return writeDurably(s.engine, ops)
}

// DeleteSet implements [shelf.Records].
func (s *Store) DeleteSet(_ context.Context, set string) error {
	s.recordsMu.Lock()
	defer s.recordsMu.Unlock()
	p := newPrefix(recordSpace, set)
	return writeDurably(s.engine, []Op{{Key: []byte(p), End: p.end()}})
}
