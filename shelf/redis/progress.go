package redis

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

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
	if err := s.run(ctx, args...).Err(); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view = view{fence: fence, incomplete: true}
	return fence, nil
}

// Release implements [shelf.Progress].
func (s *flowShelf) Release(ctx context.Context, f shelf.Fence) error {
	s.updateView(f, func(v *view) { *v = view{} })
	return s.run(ctx, "release", hex64(f)).Err()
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
	v := s.currentView()
	size := len(c.State)
	args := append([]any{"commit", hex64(c.Fence), c.Version, c.State, c.Freed}, v.lastListedArgs()...)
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
		size += len(stored)
	}
	keys := slices.Concat(s.keys.forShelfScript, s.keys.ofBodies(c.Bodies))
	if err := s.store.do(ctx, &call{script: shelfScript, keys: keys, args: args, size: size}).Err(); err != nil {
		return err
	}
	if len(c.Bodies) > 0 {
		s.store.sweeper.request(s.flow)
	}
	s.updateView(c.Fence, func(v *view) {
		v.version = c.Version
		v.forgetPages(c.Pages)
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
	args := []any{"due", start, end, limit, shelf.MaxBatch}
	read := &call{script: shelfScript, keys: s.keys.forShelfScript, args: args, size: maxScriptedRead}
	reply, err := s.store.do(ctx, read).StringSlice()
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
		m := decodeIndexed(slot.Number, []byte(fields[2]), s.keys.entries)
		entries = append(entries, shelf.Entry{Due: slot.Due, Note: []byte(fields[1]), Message: m})
	}
	return entries, next, nil
}
