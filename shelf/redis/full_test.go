package redis_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/blob/blobtest"
)

// overfill adds messages until Redis refuses one, and then takes it well past its limit.
func overfill(t *testing.T, server *redisrig.Server, r rig) {
	t.Helper()
	server.Do("config", "set", "maxmemory", "8mb")
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		err = r.add(strings.Repeat("x", 100<<10))
	}
	if err == nil || !strings.Contains(err.Error(), "full") || r.Check() == nil {
		t.Fatalf("filling Redis gave %v, and Check %v", err, r.Check())
	}
	server.Do("config", "set", "maxmemory", "5mb")
}

func drain(t *testing.T, r rig) {
	t.Helper()
	fence := expect.Must(r.shelf.Acquire(t.Context(), 1, nil))
	pages := expect.Must(r.shelf.Pages(t.Context(), 0, 1000))
	expect.Must(0, r.shelf.Commit(t.Context(), &shelf.Commit{Fence: fence, Version: 1, Pages: pages}))
	expect.Until(t, "Redis takes messages again", func() bool { return r.Check() == nil && r.add("x") == nil })
}

func wantPayloadArrives(t *testing.T, from, to rig, payload string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), expect.Patience)
	defer cancel()
	expect.Must(0, from.Post(ctx, 1, []byte(payload)))
	if payloads, err := to.Receive(ctx, 1); fmt.Sprintf("%s", payloads) != "["+payload+"]" {
		t.Fatalf("got %s, want %s (error: %v)", payloads, payload, err)
	}
}

func awaitSubscriber(server *redisrig.Server) {
	server.Await("deviceflow:notes:0000000000000001", "pubsub", "channels")
}

func TestAStoreOpensOnAFullRedisAndEmptiesIt(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	filler := open(t, server.URL())
	overfill(t, server, filler)

	r := open(t, server.URL())
	expect.Must(0, r.Audit(t.Context()))
	expect.Must(r.Heartbeat(t.Context(), 1, time.Minute))
	expect.Must(0, r.Swap(t.Context(), "set", 0, map[string][]byte{"a": {1}}))
	wantPayloadArrives(t, filler, r, "while full")
	drain(t, r)
	awaitSubscriber(server)
	wantPayloadArrives(t, filler, r, "afterwards")
}

func TestASubscriptionThatBreaksWhileRedisIsFullComesBack(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	filler, r := open(t, server.URL()), open(t, server.URL())
	expect.Must(r.Heartbeat(t.Context(), 1, time.Minute))
	overfill(t, server, filler)

	server.Do("client", "kill", "type", "pubsub")
	expect.Until(t, "the store reports the break", func() bool {
		_, err := r.Heartbeat(t.Context(), 1, time.Minute)
		return errors.Is(err, shelf.ErrStale)
	})
	wantPayloadArrives(t, filler, r, "while full")
	drain(t, r)
	awaitSubscriber(server)
	wantPayloadArrives(t, filler, r, "afterwards")
}

func TestAFullRedisTakesBlobsButNoBodies(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r := open(t, server.URL())
	server.Do("config", "set", "maxmemory", "1")

	blobtest.Run(t, r.Blobs())
	if err := blob.Write(t.Context(), r.shelf.Bodies(), "body", []byte("x")); err == nil || !strings.Contains(err.Error(), "full") {
		t.Errorf("writing a body gave %v", err)
	}
}
