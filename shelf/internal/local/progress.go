package local

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// Acquire implements [shelf.Progress].
func (s *flowShelf) Acquire(_ context.Context, replica shelf.ReplicaID, members []shelf.ReplicaID) (shelf.Fence, error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.owner != replica && slices.Contains(members, s.owner) {
		return 0, shelf.ErrOwned
	}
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
	last := decodeCommit(value)
	if last.version == 0 {
		return nil, 0, nil // The shelf comes from the first format, and has only a tail.
	}
	return last.state, last.version, nil
}

// A storedCommit is what stays of a shelf's last commit.
type storedCommit struct {
	version     uint64
	freedWeight int64
	tail        tail
	state       []byte
}

func (c storedCommit) encode() []byte {
	const numbers = 5
	value := make([]byte, 0, numbers*numberSize+len(c.state))
	value = appendNumbers(value, c.version, uint64(c.freedWeight), c.tail.next, uint64(c.tail.appendedWeight), c.tail.lastArrival)
	return append(value, c.state...)
}

// decodeCommit is the inverse of encode. The state shares the memory of value.
func decodeCommit(value []byte) storedCommit {
	return storedCommit{
		version:     numberAt(value, 0),
		freedWeight: int64(numberAt(value, 1)),
		tail:        tail{next: numberAt(value, 2), appendedWeight: int64(numberAt(value, 3)), lastArrival: numberAt(value, 4)},
		state:       value[5*numberSize:],
	}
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

	s.mu.Lock()
	stored := storedCommit{version: c.Version, freedWeight: s.freedWeight + c.Freed, tail: s.tail, state: c.State}
	s.mu.Unlock()
	ops := make([]Op, 0, 1+2*len(c.Moves)+len(c.Pages))
	ops = append(ops, Op{Key: s.prefix.key(stateTag), Value: stored.encode()})
	for _, m := range c.Moves {
		ops = s.appendMove(ops, m)
	}
	for _, p := range c.Pages {
		ops = append(ops, Op{Key: s.prefix.pageKey(p)})
	}
	for _, origin := range c.Bodies {
		var err error
		if ops, err = appendDeletion(ops, s.engine, s.prefix.body(origin)); err != nil {
			return err
		}
	}
	if err := writeDurably(s.engine, ops); err != nil {
		return err
	}
	s.version = c.Version
	s.mu.Lock()
	s.freedWeight += c.Freed
	for _, p := range c.Pages {
		s.cache.forget(p.End)
	}
	s.mu.Unlock()

	return nil
}

// appendMove appends the operations for a move to ops. A message in the index has one key for its due time and another
// for its contents. The second links to the bytes that were appended, so that no move copies a message.
func (s *flowShelf) appendMove(ops []Op, m shelf.Move) []Op {
	number := m.Message.Number
	if m.From.IsZero() {
		page := m.Message.Page
		ops = append(ops, Op{
			Key:   s.prefix.key(messageTag, number),
			Value: summarize(m.Message).encode(appendNumbers(nil, toNanos(page.At))),
			Link:  &Link{Key: s.prefix.pageKey(page), Part: int(number - page.First)},
		})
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
	contents := make([]Range, len(listed))
	for i, e := range listed {
		contents[i] = only(s.prefix.key(messageTag, e.Message.Number))
	}
	items, more, err := s.engine.Load(contents, shelf.MaxBatch, nil)
	if err != nil {
		return nil, time.Time{}, err
	}
	entries := listed[:0]
	for i, e := range listed {
		if len(items) == 0 && more {
			return entries, e.Due, nil
		}
		if len(items) == 0 || !bytes.Equal(items[0].Key, contents[i].From) {
			continue // A commit has deleted the message since it was listed.
		}
		if e.Message, err = s.prefix.decodeIndexed(items[0]); err != nil {
			return nil, time.Time{}, err
		}
		entries = append(entries, e)
		items = items[1:]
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
