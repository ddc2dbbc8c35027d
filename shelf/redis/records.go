package redis

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
)

// largeSet is the number of records from which a set is read by its changes. Otherwise each change
// to one of 10,000 tasks or flows would send all of them to every replica.
const largeSet = 256

// A recordSet is a set at one version. Nobody changes it.
type recordSet struct {
	version
	records map[string][]byte
}

// Records implements [shelf.Store].
func (s *Store) Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	last := &recordSet{}
	if kept, ok := s.copies.Load(set); ok {
		last = kept.(*recordSet)
	}
	knownToken, reused := s.versions.token(set, known)
	if reused {
		knownToken = "" // The caller may have either set of records, so it gets the present one.
	}
	keys := []string{s.key("records:" + set)}
	fields, err := s.run(ctx, storeScript, keys, "records", known, knownToken, last.revision, last.token).StringSlice()
	if err != nil {
		return nil, 0, err
	}
	if len(fields) == 0 {
		return nil, known, nil
	}
	now, err := last.after(fields)
	if err != nil {
		return nil, 0, err
	}
	s.versions.remember(set, now.version)
	if len(now.records) < largeSet {
		s.copies.Delete(set)
		return now.records, now.revision, nil
	}
	s.copies.Store(set, now)
	return maps.Clone(now.records), now.revision, nil
}

// after reads the script's answer, which is a whole set or the changes to this one.
func (r *recordSet) after(fields []string) (next *recordSet, err error) {
	next = &recordSet{records: map[string][]byte{}}
	for i := 0; i+1 < len(fields) && err == nil; i += 2 {
		switch name, value := fields[i], fields[i+1]; {
		case name[0] == ':':
			next.records[name[1:]] = []byte(value)
		case name == "since": // it comes first
			next.records = maps.Clone(r.records)
		case name == "deleted":
			delete(next.records, value)
		case name == "token":
			next.token = value
		case name == "revision":
			next.revision, err = strconv.ParseUint(value, 10, 64)
		}
	}
	return next, err
}

// Swap implements [shelf.Store].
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
	if err := s.run(ctx, storeScript, []string{s.key("records:" + set)}, args...).Err(); err != nil {
		return err
	}
	s.versions.remember(set, next)
	return nil
}

// DeleteSet implements [shelf.Store].
func (s *Store) DeleteSet(ctx context.Context, set string) error {
	s.copies.Delete(set)
	return s.translate(s.client.Del(ctx, s.key("records:"+set)).Err())
}
