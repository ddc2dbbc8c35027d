package redis

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// Heartbeat implements [shelf.Members].
func (s *Store) Heartbeat(ctx context.Context, replica shelf.ReplicaID, ttl time.Duration) ([]shelf.ReplicaID, error) {
	box, err := s.inbox(ctx, replica)
	if err != nil {
		return nil, err
	}
	leaseEnd := time.Now().Add(ttl)
	keys := []string{s.key("living")}
	reply, err := s.run(ctx, membersScript, keys, "heartbeat", hex64(replica), ttl.Microseconds()).StringSlice()
	if err != nil {
		return nil, err
	}
	wasMember := reply[0] != "0"
	var members []shelf.ReplicaID
	for _, id := range reply[1:] {
		members = append(members, shelf.ReplicaID(parseHex64(id)))
	}
	slices.Sort(members)

	// Redis may have lost writes if it has forgotten a lease that had not run out, or if the connection has broken.
	lastLeaseEnd := box.leaseEnd.Swap(&leaseEnd)
	hadLease := lastLeaseEnd != nil && time.Now().Before(*lastLeaseEnd)
	leaseForgotten := hadLease && !wasMember && ttl > 0
	reconnected := box.reconnected.Swap(false)
	if reconnected || leaseForgotten {
		return members, shelf.ErrStale
	}
	return members, nil
}

// Post implements [shelf.Members].
func (s *Store) Post(ctx context.Context, to shelf.ReplicaID, payloads ...[]byte) error {
	post := joinPayloads(payloads)
	subscribers, err := s.client.Publish(ctx, s.payloadChannel(to), post).Result()
	if err != nil || subscribers > 0 {
		return err
	}
	// The replica may be polling a queue instead. See the type inbox.
	return s.run(ctx, membersScript, []string{s.queueKey(to)}, "enqueue", post).Err()
}

// Receive implements [shelf.Members].
func (s *Store) Receive(ctx context.Context, replica shelf.ReplicaID) ([][]byte, error) {
	box, err := s.inbox(ctx, replica)
	if err != nil {
		return nil, err
	}
	select {
	case payloads := <-box.payloads:
		return payloads, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// lengthSize is the size of the length that precedes each payload in a post.
const lengthSize = 4

// joinPayloads makes one post of several payloads.
func joinPayloads(payloads [][]byte) []byte {
	var post bytes.Buffer
	for _, payload := range payloads {
		post.Write(binary.BigEndian.AppendUint32(post.AvailableBuffer(), uint32(len(payload))))
		post.Write(payload)
	}
	return post.Bytes()
}

// splitPayloads is the inverse of joinPayloads. The payloads share the post's memory.
func splitPayloads(post []byte) (payloads [][]byte) {
	for len(post) >= lengthSize {
		length := int(binary.BigEndian.Uint32(post))
		post = post[lengthSize:]
		length = min(length, len(post))
		payloads = append(payloads, post[:length])
		post = post[length:]
	}
	return payloads
}
