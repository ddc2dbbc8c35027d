package redis

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf"
)

// An inbox is a holder's subscription. Notes come on one channel, and on the other the names of
// its flows that others have appended to.
type inbox struct {
	subscription *redis.PubSub
	notes        chan [][]byte

	leasedUntil atomic.Pointer[time.Time]
	reconnected atomic.Bool // since the last heartbeat, so perhaps to a Redis that has less
}

func (s *Store) notesChannel(h shelf.Holder) string { return s.key("notes:" + hex64(h)) }

// appendedChannels begins the name of each holder's second channel.
func (s *Store) appendedChannels() string { return s.key("appended:") }

// Heartbeat implements [shelf.Store].
func (s *Store) Heartbeat(ctx context.Context, h shelf.Holder, ttl time.Duration) ([]shelf.Holder, error) {
	box, err := s.inbox(ctx, h)
	if err != nil {
		return nil, err
	}
	until := time.Now().Add(ttl)
	reply, err := s.run(ctx, storeScript, []string{s.key("living")}, "heartbeat", hex64(h), ttl.Microseconds()).StringSlice()
	if err != nil {
		return nil, err
	}
	var living []shelf.Holder
	for _, name := range reply[1:] {
		living = append(living, shelf.Holder(fromHex64(name)))
	}
	slices.Sort(living)
	was := box.leasedUntil.Swap(&until)
	forgotten := reply[0] == "0" && ttl > 0 && was != nil && time.Now().Before(*was)
	if box.reconnected.Swap(false) || forgotten {
		return living, shelf.ErrStale
	}
	return living, nil
}

// inbox subscribes h, the first time that it is called.
func (s *Store) inbox(ctx context.Context, h shelf.Holder) (*inbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if box := s.inboxes[h]; box != nil {
		return box, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	box := &inbox{
		subscription: s.client.Subscribe(ctx, s.notesChannel(h), s.appendedChannels()+hex64(h)),
		notes:        make(chan [][]byte, 1024),
	}
	for range 2 { // the confirmations
		if _, err := box.subscription.Receive(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("subscribe to the channels %s* (an ACL user needs &%[1]s*): %w", s.key(""), err), box.subscription.Close())
		}
	}
	s.inboxes[h] = box
	s.background.Go(func() { s.listen(box) })
	return box, nil
}

func (s *Store) listen(box *inbox) {
	for event := range box.subscription.ChannelWithSubscriptions(redis.WithChannelHealthCheckInterval(time.Second)) {
		message, isMessage := event.(*redis.Message)
		switch {
		case !isMessage: // subscribed again, so signals may have been missed
			box.reconnected.Store(true)
			s.signalAll()
		case strings.HasPrefix(message.Channel, s.appendedChannels()):
			s.shelf(message.Payload).signal()
		default:
			select {
			case box.notes <- splitNotes([]byte(message.Payload)):
			case <-s.closing.Done():
			}
		}
	}
}

func (s *Store) signalAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shelves {
		sh.signal()
	}
}

// Post implements [shelf.Store].
func (s *Store) Post(ctx context.Context, to shelf.Holder, notes ...[]byte) error {
	var joined bytes.Buffer
	for _, note := range notes {
		joined.Write(binary.BigEndian.AppendUint32(joined.AvailableBuffer(), uint32(len(note))))
		joined.Write(note)
	}
	return s.client.Publish(ctx, s.notesChannel(to), joined.Bytes()).Err()
}

func splitNotes(joined []byte) (notes [][]byte) {
	for len(joined) >= 4 {
		end := 4 + min(int(binary.BigEndian.Uint32(joined)), len(joined)-4)
		notes, joined = append(notes, joined[4:end]), joined[end:]
	}
	return notes
}

// Receive implements [shelf.Store].
func (s *Store) Receive(ctx context.Context, h shelf.Holder) ([][]byte, error) {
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
