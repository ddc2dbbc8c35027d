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

func (s *flowShelf) Acquire(_ context.Context, h shelf.ReplicaID, living []shelf.ReplicaID) (shelf.Fence, error) {
	s.committing.Lock()
	defer s.committing.Unlock()
	if s.owner != h && slices.Contains(living, s.owner) {
		return 0, shelf.ErrOwned
	}
	s.mu.Lock()
	s.appended = notify.New() // so that an earlier dispatcher takes no signal from this one
	s.mu.Unlock()
	s.owner = h
	s.fence++
	return s.fence, nil
}

func (s *flowShelf) Release(_ context.Context, f shelf.Fence) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	if f == s.fence {
		s.owner = 0
		s.fence++
	}
	return nil
}

func (s *flowShelf) State(context.Context) ([]byte, uint64, error) {
	value, err := get(s.engine, s.prefix.key(stateTag))
	if value == nil {
		return nil, 0, err
	}
	return value[16:], field(value, 0), nil
}

func (s *flowShelf) Commit(_ context.Context, c *shelf.Commit) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	switch {
	case c.Fence == s.fence && c.Version == s.version:
		return nil
	case c.Fence != s.fence || c.Version != s.version+1:
		return shelf.ErrStale
	}

	ops := []Op{{Key: s.prefix.key(stateTag), Value: append(pack(nil, c.Version, uint64(s.freed+c.Freed)), c.State...)}}
	for _, m := range c.Moves {
		ops = s.appendMove(ops, m)
	}
	for _, p := range c.Pages {
		ops = append(ops, Op{Key: s.prefix.pageKey(p)})
	}
	for _, o := range c.Bodies {
		ops = append(ops, Op{Key: s.prefix.bodyKey(o)})
	}
	if err := s.engine.Write(ops, true); err != nil {
		return err
	}
	s.version = c.Version
	s.mu.Lock()
	s.freed += c.Freed
	for _, p := range c.Pages {
		s.recent.forget(p.End)
	}
	s.mu.Unlock()

	s.deleteBodies(c.Bodies)
	if len(c.Pages) > 0 || c.Freed > 0 {
		s.engine.Reclaim(Garbage{From: []byte(s.prefix), Dead: s.prefix.key(pageTag), To: s.prefix.key(pageTag, c.Floor+1), Size: c.Freed})
	}
	return nil
}

// appendMove writes a message only when it enters the index, so that a retry costs two small keys.
func (s *flowShelf) appendMove(ops []Op, m shelf.Move) []Op {
	number := m.Message.Number
	if m.From.IsZero() {
		ops = append(ops, Op{Key: s.prefix.key(messageTag, number), Value: m.Message.Encode(pack(nil, nanos(m.Message.Page.At)))})
	} else {
		ops = append(ops, Op{Key: s.prefix.key(dueTag, nanos(m.From), number)})
	}
	if m.To.IsZero() {
		return append(ops, Op{Key: s.prefix.key(messageTag, number)})
	}
	return append(ops, Op{Key: s.prefix.key(dueTag, nanos(m.To), number), Value: append([]byte{}, m.Note...)})
}

func (s *flowShelf) Due(_ context.Context, from shelf.Slot, until time.Time, limit int) (entries []shelf.Entry, next time.Time, err error) {
	err = s.engine.Scan(s.prefix.key(dueTag, nanos(from.Due), from.Number), s.prefix.key(dueTag+1), func(key, note []byte) bool {
		key = key[len(s.prefix)+1:]
		due := instant(field(key, 0))
		if due.After(until) || len(entries) == limit {
			next = due
			return false
		}
		entries = append(entries, shelf.Entry{Due: due, Note: bytes.Clone(note), Message: shelf.Message{Number: field(key, 1)}})
		return true
	})
	if err != nil {
		return nil, time.Time{}, err
	}

	whole, size := entries[:0], 0
	for _, e := range entries {
		if size >= shelf.MaxBatch {
			return whole, e.Due, nil
		}
		value, err := get(s.engine, s.prefix.key(messageTag, e.Message.Number))
		if err != nil {
			return nil, time.Time{}, err
		}
		if value == nil {
			continue // a commit has deleted it since the scan
		}
		if _, err := e.Message.Decode(value[8:]); err != nil {
			return nil, time.Time{}, fmt.Errorf("message %d: %w", e.Message.Number, err)
		}
		e.Message.Page.At = instant(field(value, 0))
		whole, size = append(whole, e), size+len(value)
	}
	return whole, next, nil
}
