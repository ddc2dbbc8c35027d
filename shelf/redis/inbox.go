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
	// pingInterval is the time between pings on a subscription, which show that its connection is alive.
	pingInterval = time.Second
	// resubscribeInterval is the time between attempts to subscribe, and so between polls of a full Redis.
	resubscribeInterval = 250 * time.Millisecond
	// queueTTL is how long a replica's queue outlasts its last poll.
	queueTTL = 2 * callTimeout
)

// An inbox receives what is sent to one replica. Posts, each of one or more payloads, come on one channel.
// Another channel brings the names of the flows that this replica dispatches and that others have appended to.
//
// Redis 8 refuses SUBSCRIBE while it is full, which is when a proxy is most needed to drain it.
// The inbox then polls a queue for its posts, until it can subscribe.
type inbox struct {
	store   *Store
	replica shelf.ReplicaID
	// payloads has one element for each post, and is read by Receive.
	payloads chan [][]byte

	// leaseEnd is when the lease from the last heartbeat runs out.
	leaseEnd atomic.Pointer[time.Time]
	// reconnected says that the connection was made again since the last heartbeat, perhaps to a Redis that has lost writes.
	reconnected atomic.Bool
}

func (s *Store) payloadChannel(replica shelf.ReplicaID) string {
	return s.key("notes:" + hex64(replica))
}

// appendedChannelPrefix begins the name of each replica's channel for appends. The replica's id ends that name.
func (s *Store) appendedChannelPrefix() string { return s.key("appended:") }

func (s *Store) queueKey(replica shelf.ReplicaID) string { return s.key("queue:" + hex64(replica)) }

// inbox returns a replica's inbox. The first call for a replica connects its inbox, which then runs until the store closes.
func (s *Store) inbox(ctx context.Context, replica shelf.ReplicaID) (*inbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if box := s.inboxes[replica]; box != nil {
		return box, nil
	}
	box := &inbox{store: s, replica: replica, payloads: make(chan [][]byte, 1024)}
	subscription, queued, err := box.connect(ctx)
	if err != nil {
		return nil, err
	}
	s.inboxes[replica] = box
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
		stillOpen := b.store.sleep(resubscribeInterval)
		if !stillOpen {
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
		b.store.wakeAllDispatchers()
	}
}

// connect subscribes, and returns the posts that were queued meanwhile. If Redis is too full for
// that, the subscription is nil, and the queue stays for the next call.
func (b *inbox) connect(ctx context.Context) (subscription *redis.PubSub, queued []string, err error) {
	subscription, err = b.subscribe(ctx)
	var keepQueue time.Duration
	if errors.Is(err, errFull) {
		keepQueue = queueTTL
	} else if err != nil {
		return nil, nil, err
	}
	keys := []string{b.store.queueKey(b.replica)}
	queued, err = b.store.run(ctx, membersScript, keys, "dequeue", keepQueue.Milliseconds()).StringSlice()
	if err != nil && subscription != nil {
		return nil, nil, errors.Join(err, subscription.Close())
	}
	return subscription, queued, err
}

func (b *inbox) subscribe(ctx context.Context) (*redis.PubSub, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s := b.store
	channels := []string{s.payloadChannel(b.replica), s.appendedChannelPrefix() + hex64(b.replica)}
	subscription := s.client.Subscribe(ctx, channels...)
	for range channels { // Redis confirms each one.
		if _, err := subscription.Receive(ctx); err != nil {
			err = fmt.Errorf("subscribe to the channels %s* (an ACL user needs &%[1]s*): %w",
				s.key(""), s.translateError(err))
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
		event, err := subscription.ReceiveTimeout(ctx, pingInterval+callTimeout)
		if err != nil {
			return
		}
		switch event := event.(type) {
		case *redis.Subscription: // A ping failed, and go-redis has connected again.
			return
		case *redis.Message:
			if strings.HasPrefix(event.Channel, s.appendedChannelPrefix()) {
				s.wakeDispatchers(event.Payload)
			} else {
				b.deliver(event.Payload)
			}
		}
	}
}

// keepAlive pings a subscription until ctx ends, and then closes it, which interrupts its reader.
func keepAlive(ctx context.Context, subscription *redis.PubSub) {
	defer subscription.Close()
	tick := time.Tick(pingInterval)
	for {
		select {
		case <-tick:
			_ = subscription.Ping(ctx) // The reader notices that no answer comes.
		case <-ctx.Done():
			return
		}
	}
}

// deliver hands posts, each of one or more payloads, to Receive.
func (b *inbox) deliver(posts ...string) {
	for _, post := range posts {
		select {
		case b.payloads <- splitPayloads([]byte(post)):
		case <-b.store.closing.Done():
		}
	}
}
