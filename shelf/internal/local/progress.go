package local

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// Acquire implements [shelf.Progress].
func (s *flowShelf) Acquire(_ context.Context, replica shelf.ReplicaID, members []shelf.ReplicaID) (shelf.Fence, error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.owner != replica && slices.Contains(members, s.owner) {
		return 0, shelf.ErrOwned
	}
	s.mu.Lock()
	s.appended = notify.New() // An earlier dispatcher may still be waiting on the old channel.
	s.mu.Unlock()
	s.owner = replica
	s.fence++
	return s.fence, nil
}

// Release implements [shelf.Progress].
func (s *flowShelf) Release(_ context.Context, f shelf.Fence) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if f == s.fence {
		s.owner = 0
		s.fence++
	}
	return nil
}

// State implements [shelf.Progress].
func (s *flowShelf) State(context.Context) ([]byte, uint64, error) {
	value, err := get(s.engine, s.prefix.key(stateTag))
	if value == nil {
		return nil, 0, err
	}
	version := numberAt(value, 0)
	return value[2*numberSize:], version, nil // The state follows the version and the weight freed.
}

// Commit implements [shelf.Progress].
func (s *flowShelf) Commit(_ context.Context, c *shelf.Commit) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if c.Fence == s.fence && c.Version == s.version {
		return nil // This is the last commit again.
	}
	if c.Fence != s.fence || c.Version != s.version+1 {
		return shelf.ErrStale
	}

	state := append(appendNumbers(nil, c.Version, uint64(s.freedWeight+c.Freed)), c.State...)
	ops := []Op{{Key: s.prefix.key(stateTag), Value: state}}
	for _, m := range c.Moves {
		ops = s.appendMove(ops, m)
	}
	for _, p := range c.Pages {
		ops = append(ops, Op{Key: s.prefix.pageKey(p)})
	}
	for _, origin := range c.Bodies {
		ops = append(ops, Op{Key: s.prefix.bodyKey(origin)})
	}
	if err := s.engine.Write(ops, true); err != nil {
		return err
	}
	s.version = c.Version
	s.mu.Lock()
	s.freedWeight += c.Freed
	for _, p := range c.Pages {
		s.cache.forget(p.End)
	}
	s.mu.Unlock()

	s.deleteBodies(c.Bodies)
	if len(c.Pages) > 0 || c.Freed > 0 {
		s.engine.Reclaim(Garbage{
			From:     []byte(s.prefix),
			DeadFrom: s.prefix.key(pageTag),
			To:       s.prefix.key(pageTag, c.Floor+1),
			Size:     c.Freed,
		})
	}
	return nil
}

// appendMove appends the operations for a move to ops. A message in the index has one key for its due time and another
// for its contents. The contents are written only when it enters the index, so that a retry changes two small keys.
func (s *flowShelf) appendMove(ops []Op, m shelf.Move) []Op {
	number := m.Message.Number
	if m.From.IsZero() {
		arrival := appendNumbers(nil, toNanos(m.Message.Page.At))
		ops = append(ops, Op{Key: s.prefix.key(messageTag, number), Value: m.Message.Encode(arrival)})
	} else {
		ops = append(ops, Op{Key: s.prefix.key(dueTag, toNanos(m.From), number)})
	}
	if m.To.IsZero() {
		return append(ops, Op{Key: s.prefix.key(messageTag, number)})
	}
	note := append([]byte{}, m.Note...) // A nil value would delete the key.
	return append(ops, Op{Key: s.prefix.key(dueTag, toNanos(m.To), number), Value: note})
}

// Due implements [shelf.Progress].
func (s *flowShelf) Due(_ context.Context, from shelf.Slot, until time.Time, limit int) ([]shelf.Entry, time.Time, error) {
	listed, next, err := s.listEntries(from, until, limit)
	if err != nil {
		return nil, time.Time{}, err
	}
	entries := listed[:0]
	size := 0
	for _, e := range listed {
		if size >= shelf.MaxBatch {
			return entries, e.Due, nil
		}
		value, err := get(s.engine, s.prefix.key(messageTag, e.Message.Number))
		if err != nil {
			return nil, time.Time{}, err
		}
		if value == nil {
			continue // A commit has deleted the message since it was listed.
		}
		if _, err := e.Message.Decode(value[numberSize:]); err != nil {
			return nil, time.Time{}, fmt.Errorf("message %d: %w", e.Message.Number, err)
		}
		e.Message.Page.At = fromNanos(numberAt(value, 0))
		entries = append(entries, e)
		size += len(value)
	}
	return entries, next, nil
}

// listEntries is Due without the contents of the messages: each has only its number.
func (s *flowShelf) listEntries(from shelf.Slot, until time.Time, limit int) (entries []shelf.Entry, next time.Time, err error) {
	start, end := s.prefix.key(dueTag, toNanos(from.Due), from.Number), s.prefix.key(dueTag+1)
	err = s.engine.Scan(start, end, func(key, note []byte) bool {
		slot := s.prefix.afterTag(key)
		due := fromNanos(numberAt(slot, 0))
		if due.After(until) || len(entries) == limit {
			next = due
			return false
		}
		entries = append(entries, shelf.Entry{Due: due, Note: bytes.Clone(note), Message: shelf.Message{Number: numberAt(slot, 1)}})
		return true
	})
	return entries, next, err
}
