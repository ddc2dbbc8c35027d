package shelftest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// Members checks that a store keeps the contract of [shelf.Members].
func Members(t *testing.T, newPlace func(*testing.T) Place) {
	run(t, newPlace, "leases run out", testLeases)
	run(t, newPlace, "payloads reach their replica", testPayloads)
}

func testLeases(f *fixture) {
	heartbeat := func(replica shelf.ReplicaID, ttl time.Duration) []shelf.ReplicaID {
		members, err := f.store.Heartbeat(f.Context(), replica, ttl)
		f.ok(err)
		return members
	}
	f.equal("one", heartbeat(bob, time.Hour), []shelf.ReplicaID{bob})
	f.equal("two", heartbeat(alice, time.Hour), []shelf.ReplicaID{alice, bob})
	f.equal("after giving up", heartbeat(alice, 0), []shelf.ReplicaID{bob})

	heartbeat(bob, 20*time.Millisecond)
	giveUp := time.Now().Add(10 * time.Second)
	for len(heartbeat(alice, time.Hour)) > 1 {
		if time.Now().After(giveUp) {
			f.Fatal("a lease of 20 ms did not run out")
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func testPayloads(f *fixture) {
	receive := func(replica shelf.ReplicaID, n int) string {
		var all [][]byte
		for len(all) < n {
			payloads, err := f.store.Receive(f.Context(), replica)
			if err != nil {
				return err.Error()
			}
			all = append(all, payloads...)
		}
		return fmt.Sprintf("%s", all)
	}
	for _, replica := range []shelf.ReplicaID{alice, bob} {
		_, err := f.store.Heartbeat(f.Context(), replica, time.Hour)
		f.ok(err)
	}
	waiting := make(chan string)
	go func() { waiting <- receive(alice, 1) }()
	f.ok(f.store.Post(f.Context(), bob, []byte("1"), []byte("2")))
	f.ok(f.store.Post(f.Context(), alice, []byte("a")))
	f.ok(f.store.Post(f.Context(), bob, []byte("3")))
	f.equal("posted while waiting", <-waiting, "[a]")
	f.equal("posted before", receive(bob, 3), "[1 2 3]")

	ctx, cancel := context.WithTimeout(f.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := f.store.Receive(ctx, bob)
	f.fails(err, context.DeadlineExceeded)
}
