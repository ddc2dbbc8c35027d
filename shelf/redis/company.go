package redis

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// Heartbeat implements [shelf.Store].
func (s *Store) Heartbeat(ctx context.Context, h shelf.ReplicaID, ttl time.Duration) ([]shelf.ReplicaID, error) {
	box, err := s.inbox(ctx, h)
	if err != nil {
		return nil, err
	}
	until := time.Now().Add(ttl)
	reply, err := s.run(ctx, storeScript, []string{s.key("living")}, "heartbeat", hex64(h), ttl.Microseconds()).StringSlice()
	if err != nil {
		return nil, err
	}
	var living []shelf.ReplicaID
	for _, name := range reply[1:] {
		living = append(living, shelf.ReplicaID(fromHex64(name)))
	}
	slices.Sort(living)
	was := box.leasedUntil.Swap(&until)
	forgotten := reply[0] == "0" && ttl > 0 && was != nil && time.Now().Before(*was)
	if box.reconnected.Swap(false) || forgotten {
		return living, shelf.ErrStale
	}
	return living, nil
}

// Post implements [shelf.Store].
func (s *Store) Post(ctx context.Context, to shelf.ReplicaID, notes ...[]byte) error {
	var joined bytes.Buffer
	for _, note := range notes {
		joined.Write(binary.BigEndian.AppendUint32(joined.AvailableBuffer(), uint32(len(note))))
		joined.Write(note)
	}
	subscribers, err := s.client.Publish(ctx, s.notesChannel(to), joined.Bytes()).Result()
	if err != nil || subscribers > 0 {
		return err
	}
	return s.run(ctx, storeScript, []string{s.queueKey(to)}, "enqueue", joined.Bytes()).Err()
}

func splitNotes(joined []byte) (notes [][]byte) {
	for len(joined) >= 4 {
		end := 4 + min(int(binary.BigEndian.Uint32(joined)), len(joined)-4)
		notes, joined = append(notes, joined[4:end]), joined[end:]
	}
	return notes
}

// Receive implements [shelf.Store].
func (s *Store) Receive(ctx context.Context, h shelf.ReplicaID) ([][]byte, error) {
	box, err := s.inbox(ctx, h)
	if err != nil {
		return nil, err
	}
	select {
	case notes := <-box.notes:
		return notes, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
