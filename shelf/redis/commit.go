package redis

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

func (s *flowShelf) currentView() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view
}

// updateView changes the view, if it is still that of the dispatcher with this fence.
func (s *flowShelf) updateView(fence shelf.Fence, change func(*view)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fence != 0 && fence == s.view.fence {
		change(&s.view)
	}
}

func (v view) seenArgs() []any { return []any{pageID(v.seen), v.seen.End, v.seen.At.UnixMicro()} }

// Acquire draws the fence at random. A counter could be taken back by a failover, and given out twice.
func (s *flowShelf) Acquire(ctx context.Context, h shelf.ReplicaID, living []shelf.ReplicaID) (shelf.Fence, error) {
	if _, err := s.store.inbox(ctx, h); err != nil {
		return 0, err
	}
	fence := shelf.Fence(rand.Uint64() | 1)
	args := []any{"acquire", hex64(h), hex64(fence), len(living)}
	for _, other := range living {
		args = append(args, hex64(other))
	}
	if err := s.run(ctx, nil, args...).Err(); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view, s.appended = view{holder: h, fence: fence}, notify.New()
	return fence, nil
}

func (s *flowShelf) Release(ctx context.Context, f shelf.Fence) error {
	s.updateView(f, func(v *view) { *v = view{} })
	return s.run(ctx, nil, "release", hex64(f)).Err()
}

func (s *flowShelf) State(ctx context.Context) ([]byte, uint64, error) {
	var last struct {
		State   []byte `redis:"state"`
		Version uint64 `redis:"version"`
	}
	fence := s.currentView().fence
	err := s.readMeta(ctx, &last, "state", "version")
	s.updateView(fence, func(v *view) { v.version = max(v.version, last.Version) })
	return last.State, last.Version, err
}

func (s *flowShelf) Commit(ctx context.Context, c *shelf.Commit) error {
	args := append([]any{"commit", hex64(c.Fence), c.Version, c.State, c.Freed}, s.currentView().seenArgs()...)
	args = append(args, len(c.Pages))
	for _, p := range c.Pages {
		args = append(args, pageID(p))
	}
	args = append(args, len(c.Moves))
	for _, m := range c.Moves {
		var stored []byte
		if m.From.IsZero() {
			stored = m.Message.Encode(binary.BigEndian.AppendUint64(nil, uint64(m.Message.Page.At.UnixNano())))
		}
		args = append(args, hex64(m.Message.Number), dueText(m.From), dueText(m.To), m.Note, stored)
	}
	if err := s.run(ctx, s.bodyKeys(c.Bodies), args...).Err(); err != nil {
		return err
	}
	s.updateView(c.Fence, func(v *view) {
		v.version = c.Version
		if len(v.ahead) > 0 && slices.ContainsFunc(c.Pages, func(p shelf.Page) bool { return p.End > v.ahead[0].Number }) {
			v.ahead = nil
		}
	})
	return nil
}

// dueText is empty for the zero time.
func dueText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return hex64(t.UnixNano())
}

func parseDue(slot string) time.Time { return time.Unix(0, int64(fromHex64(slot[:16]))) }

func (s *flowShelf) Due(ctx context.Context, from shelf.Slot, until time.Time, limit int) (entries []shelf.Entry, next time.Time, err error) {
	start := "0"
	if !from.Due.IsZero() {
		start = dueText(from.Due) + hex64(from.Number)
	}
	reply, err := s.run(ctx, nil, "due", start, hex64(uint64(until.UnixNano())+1), limit, shelf.MaxBatch).StringSlice()
	if err != nil {
		return nil, next, err
	}
	if reply[0] != "" {
		next = parseDue(reply[0])
	}
	for fields := range slices.Chunk(reply[1:], 3) {
		slot, stored := fields[0], []byte(fields[2])
		e := shelf.Entry{Due: parseDue(slot), Note: []byte(fields[1])}
		e.Message.Number, e.Message.Page.At = fromHex64(slot[16:]), time.Unix(0, int64(binary.BigEndian.Uint64(stored)))
		if _, err := e.Message.Decode(stored[8:]); err != nil {
			return nil, time.Time{}, fmt.Errorf("message %d: %w", e.Message.Number, err)
		}
		entries = append(entries, e)
	}
	return entries, next, nil
}
