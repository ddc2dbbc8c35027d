package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// pingGap is the time between pings on a subscription, which show that its connection is alive.
	pingGap = time.Second
	// retryGap is the time between attempts to subscribe, and so between polls of a full Redis.
	retryGap = 250 * time.Millisecond
	// queueLife is how long a holder's queue outlasts its last poll.
	queueLife = 2 * callTimeout
)

// An inbox receives what is sent to one holder: notes on one channel, and on another the names of
// its flows that others have appended to.
//
// Redis 8 refuses SUBSCRIBE while it is full, which is when a proxy is most needed to drain it.
// The inbox then polls a queue for its notes, until it can subscribe.
type inbox struct {
	store  *Store
	holder shelf.ReplicaID
	notes  chan [][]byte

	leasedUntil atomic.Pointer[time.Time]
	reconnected atomic.Bool // since the last heartbeat, so perhaps to a Redis that has less
}

func (s *Store) notesChannel(h shelf.ReplicaID) string { return s.key("notes:" + hex64(h)) }

// appendedChannels begins the name of each holder's second channel.
func (s *Store) appendedChannels() string { return s.key("appended:") }

func (s *Store) queueKey(h shelf.ReplicaID) string { return s.key("queue:" + hex64(h)) }

// inbox returns h's inbox. The first call for h connects it, and it then runs until the store closes.
func (s *Store) inbox(ctx context.Context, h shelf.ReplicaID) (*inbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if box := s.inboxes[h]; box != nil {
		return box, nil
	}
	box := &inbox{store: s, holder: h, notes: make(chan [][]byte, 1024)}
	subscription, queued, err := box.connect(ctx)
	if err != nil {
		return nil, err
	}
	s.inboxes[h] = box
	s.background.Go(func() {
		box.deliver(queued...)
		box.run(subscription)
	})
	return box, nil
}

// run listens or polls until the store closes. It does not leave reconnecting to go-redis, which
// ignores a refused SUBSCRIBE and never sends it again.
func (b *inbox) run(subscription *redis.PubSub) {
	interrupted := false
	for {
		if subscription != nil {
			b.listen(subscription)
			interrupted = true
		}
		if !b.store.pause(retryGap) {
			return
		}
		var queued []string
		var err error
		subscription, queued, err = b.connect(b.store.closing)
		if err != nil {
			interrupted = true
			continue
		}
		if interrupted {
			b.reconnected.Store(true)
			interrupted = false
		}
		b.deliver(queued...)
		b.store.signalAll()
	}
}

// connect subscribes, and returns the notes that were queued meanwhile. If Redis is too full for
// that, the subscription is nil, and the queue stays for the next call.
func (b *inbox) connect(ctx context.Context) (subscription *redis.PubSub, queued []string, err error) {
	subscription, err = b.subscribe(ctx)
	var keepQueue time.Duration
	if errors.Is(err, errFull) {
		keepQueue = queueLife
	} else if err != nil {
		return nil, nil, err
	}
	keys := []string{b.store.queueKey(b.holder)}
	queued, err = b.store.run(ctx, storeScript, keys, "dequeue", keepQueue.Milliseconds()).StringSlice()
	if err != nil && subscription != nil {
		return nil, nil, errors.Join(err, subscription.Close())
	}
	return subscription, queued, err
}

func (b *inbox) subscribe(ctx context.Context) (*redis.PubSub, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s := b.store
	channels := []string{s.notesChannel(b.holder), s.appendedChannels() + hex64(b.holder)}
	subscription := s.client.Subscribe(ctx, channels...)
	for range channels { // Redis confirms each one.
		if _, err := subscription.Receive(ctx); err != nil {
			err = fmt.Errorf("subscribe to the channels %s* (an ACL user needs &%[1]s*): %w",
				s.key(""), s.translate(err))
			return nil, errors.Join(err, subscription.Close())
		}
	}
	return subscription, nil
}

// listen passes on what a subscription receives, until its connection fails or the store closes.
// It closes the subscription.
func (b *inbox) listen(subscription *redis.PubSub) {
	s := b.store
	ctx, cancel := context.WithCancel(s.closing)
	defer cancel()
	s.background.Go(func() { keepAlive(ctx, subscription) })
	for {
		event, err := subscription.ReceiveTimeout(ctx, pingGap+callTimeout)
		if err != nil {
			return
		}
		switch event := event.(type) {
		case *redis.Subscription: // A ping failed, and go-redis has connected again.
			return
		case *redis.Message:
			if strings.HasPrefix(event.Channel, s.appendedChannels()) {
				s.signal(event.Payload)
			} else {
				b.deliver(event.Payload)
			}
		}
	}
}

// keepAlive pings a subscription until ctx ends, and then closes it, which interrupts its reader.
func keepAlive(ctx context.Context, subscription *redis.PubSub) {
	defer subscription.Close()
	for tick := time.Tick(pingGap); ; {
		select {
		case <-tick:
			_ = subscription.Ping(ctx) // The reader notices that no answer comes.
		case <-ctx.Done():
			return
		}
	}
}

// deliver hands posts, each of one or more notes, to Receive.
func (b *inbox) deliver(posts ...string) {
	for _, post := range posts {
		select {
		case b.notes <- splitNotes([]byte(post)):
		case <-b.store.closing.Done():
		}
	}
}
