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

// Acquire implements [shelf.Progress]. It draws the fence at random, because a failover could take back
// a counter's last step, and the same fence would then be given out twice.
func (s *flowShelf) Acquire(ctx context.Context, replica shelf.ReplicaID, members []shelf.ReplicaID) (shelf.Fence, error) {
	// The inbox must be open before the replica owns the shelf, so that it hears of every append by others.
	if _, err := s.store.inbox(ctx, replica); err != nil {
		return 0, err
	}
	fence := shelf.Fence(rand.Uint64() | 1) // never zero
	args := []any{"acquire", hex64(replica), hex64(fence), len(members)}
	for _, member := range members {
		args = append(args, hex64(member))
	}
	if err := s.run(ctx, nil, args...).Err(); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view = view{replica: replica, fence: fence}
	s.appended = notify.New() // An earlier dispatcher may still be waiting on the old channel.
	return fence, nil
}

// Release implements [shelf.Progress].
func (s *flowShelf) Release(ctx context.Context, f shelf.Fence) error {
	s.updateView(f, func(v *view) { *v = view{} })
	return s.run(ctx, nil, "release", hex64(f)).Err()
}

// State implements [shelf.Progress].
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

// Commit implements [shelf.Progress]. It also fails with ErrStale if Redis has lost a page that the dispatcher has seen.
func (s *flowShelf) Commit(ctx context.Context, c *shelf.Commit) error {
	args := append([]any{"commit", hex64(c.Fence), c.Version, c.State, c.Freed}, s.currentView().lastListedArgs()...)
	args = append(args, len(c.Pages))
	for _, p := range c.Pages {
		args = append(args, pageID(p))
	}
	args = append(args, len(c.Moves))
	for _, m := range c.Moves {
		var stored []byte // The message itself is sent only when it enters the index.
		if m.From.IsZero() {
			stored = encodeIndexed(m.Message)
		}
		args = append(args, hex64(m.Message.Number), dueText(m.From), dueText(m.To), m.Note, stored)
	}
	if err := s.run(ctx, s.bodyKeys(c.Bodies), args...).Err(); err != nil {
		return err
	}
	s.updateView(c.Fence, func(v *view) {
		v.version = c.Version
		if len(v.prefetched) == 0 {
			return
		}
		// Read must not return a page that has been freed.
		mayBePrefetched := func(p shelf.Page) bool { return p.End > v.prefetched[0].Number }
		if slices.ContainsFunc(c.Pages, mayBePrefetched) {
			v.prefetched = nil
		}
	})
	return nil
}

// Due implements [shelf.Progress].
func (s *flowShelf) Due(ctx context.Context, from shelf.Slot, until time.Time, limit int) ([]shelf.Entry, time.Time, error) {
	start := "0" // before every slot
	if !from.Due.IsZero() {
		start = dueText(from.Due) + hex64(from.Number)
	}
	end := hex64(uint64(until.UnixNano()) + 1)
	reply, err := s.run(ctx, nil, "due", start, end, limit, shelf.MaxBatch).StringSlice()
	if err != nil {
		return nil, time.Time{}, err
	}
	var next time.Time
	if reply[0] != "" {
		next = parseSlot(reply[0]).Due
	}
	var entries []shelf.Entry
	for fields := range slices.Chunk(reply[1:], 3) {
		slot := parseSlot(fields[0])
		e := shelf.Entry{Due: slot.Due, Note: []byte(fields[1]), Message: shelf.Message{Number: slot.Number}}
		if err := decodeIndexed(&e.Message, []byte(fields[2])); err != nil {
			return nil, time.Time{}, fmt.Errorf("message %d: %w", slot.Number, err)
		}
		entries = append(entries, e)
	}
	return entries, next, nil
}

// encodeIndexed returns the form in which the index keeps a message: eight bytes for the time of its arrival
// in Unix nanoseconds, and then the message.
func encodeIndexed(m *shelf.Message) []byte {
	return m.Encode(binary.BigEndian.AppendUint64(nil, uint64(m.Page.At.UnixNano())))
}

func decodeIndexed(m *shelf.Message, stored []byte) error {
	m.Page.At = time.Unix(0, int64(binary.BigEndian.Uint64(stored)))
	_, err := m.Decode(stored[8:])
	return err
}
