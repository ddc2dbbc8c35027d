package redis

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
)

// largeSet is the number of records from which the store caches a set, and fetches only its changes. Otherwise each change
// to one of 10,000 tasks or flows would send all of them to every replica.
const largeSet = 256

// A recordSet is a set at one version. It is never changed, so goroutines can share it.
type recordSet struct {
	version
	records map[string][]byte
}

func (s *Store) recordsKey(set string) string { return s.key("records:" + set) }

// Records implements [shelf.Records].
func (s *Store) Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	cached := &recordSet{}
	if kept, ok := s.cachedSets.Load(set); ok {
		cached = kept.(*recordSet)
	}
	knownToken, reused := s.versions.token(set, known)
	if reused {
		knownToken = "" // Two versions have had this revision. The caller may know either, so it gets the present one.
	}
	keys := []string{s.recordsKey(set)}
	fields, err := s.run(ctx, recordsScript, keys, "records", known, knownToken, cached.revision, cached.token).StringSlice()
	if err != nil {
		return nil, 0, err
	}
	if len(fields) == 0 {
		return nil, known, nil
	}
	current, err := cached.apply(fields)
	if err != nil {
		return nil, 0, err
	}
	s.versions.remember(set, current.version)
	if len(current.records) < largeSet {
		s.cachedSets.Delete(set)
		return current.records, current.revision, nil
	}
	s.cachedSets.Store(set, current)
	return maps.Clone(current.records), current.revision, nil
}

// apply returns the set that the script's reply describes. The reply has pairs of a field and a value, and is
// either a whole set or the changes since r.
func (r *recordSet) apply(reply []string) (*recordSet, error) {
	next := &recordSet{records: map[string][]byte{}}
	for i := 0; i+1 < len(reply); i += 2 {
		field, value := reply[i], reply[i+1]
		switch {
		case field[0] == ':':
			next.records[field[1:]] = []byte(value)
		case field == "since": // This comes first in a reply that has only changes.
			next.records = maps.Clone(r.records)
		case field == "deleted":
			delete(next.records, value)
		case field == "token":
			next.token = value
		case field == "revision":
			revision, err := strconv.ParseUint(value, 10, 64)
			if err != nil {
				return nil, err
			}
			next.revision = revision
		}
	}
	return next, nil
}

// Swap implements [shelf.Records].
func (s *Store) Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error {
	var deletions, pairs []any
	for name, value := range changes {
		if value == nil {
			deletions = append(deletions, name)
		} else {
			pairs = append(pairs, name, value)
		}
	}
	expectedToken, _ := s.versions.token(set, revision)
	next := version{revision: revision + 1, token: rand.Text()}
	args := slices.Concat([]any{"swap", revision, expectedToken, next.token, largeSet, len(deletions)}, deletions, pairs)
	if err := s.run(ctx, recordsScript, []string{s.recordsKey(set)}, args...).Err(); err != nil {
		return err
	}
	s.versions.remember(set, next)
	return nil
}

// DeleteSet implements [shelf.Records].
func (s *Store) DeleteSet(ctx context.Context, set string) error {
	s.cachedSets.Delete(set)
	return s.translateError(s.client.Del(ctx, s.recordsKey(set)).Err())
}
