package shelftest

import (
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

func (f *fixture) records(known uint64) string {
	f.Helper()
	records, revision, err := f.store.Records(f.Context(), f.flow, known)
	f.ok(err)
	if records == nil {
		return fmt.Sprintf("unchanged, revision %d", revision)
	}
	return fmt.Sprintf("%s, revision %d", records, revision)
}

func records(f *fixture) {
	swap := func(revision uint64, changes map[string][]byte) error {
		return f.store.Swap(f.Context(), f.flow, revision, changes)
	}
	f.equal("at first", f.records(0), "unchanged, revision 0")
	f.ok(swap(0, map[string][]byte{"a": []byte("1"), "b": []byte("2")}))
	f.fails(swap(0, map[string][]byte{"a": []byte("lost")}), shelf.ErrStale)
	f.equal("after one swap", f.records(0), "map[a:1 b:2], revision 1")
	f.equal("when known", f.records(1), "unchanged, revision 1")
	f.ok(swap(1, map[string][]byte{"a": nil, "b": nil}))
	f.equal("after deleting all", f.records(1), "map[], revision 2")
	f.ok(swap(2, map[string][]byte{"a": []byte("3")}))
	f.ok(f.store.DeleteSet(f.Context(), f.flow))
	f.equal("after deleting the set", f.records(3), "map[], revision 0")
}

func leases(f *fixture) {
	beat := func(h shelf.ReplicaID, ttl time.Duration) []shelf.ReplicaID {
		living, err := f.store.Heartbeat(f.Context(), h, ttl)
		f.ok(err)
		return living
	}
	f.equal("one", beat(bob, time.Hour), []shelf.ReplicaID{bob})
	f.equal("two", beat(alice, time.Hour), []shelf.ReplicaID{alice, bob})
	f.equal("after giving up", beat(alice, 0), []shelf.ReplicaID{bob})

	beat(bob, 20*time.Millisecond)
	for giveUp := time.Now().Add(10 * time.Second); len(beat(alice, time.Hour)) > 1; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			f.Fatal("a lease of 20 ms did not run out")
		}
	}
}

func notes(f *fixture) {
	receive := func(h shelf.ReplicaID, n int) string {
		var all [][]byte
		for len(all) < n {
			notes, err := f.store.Receive(f.Context(), h)
			if err != nil {
				return err.Error()
			}
			all = append(all, notes...)
		}
		return fmt.Sprintf("%s", all)
	}
	for _, h := range []shelf.ReplicaID{alice, bob} {
		_, err := f.store.Heartbeat(f.Context(), h, time.Hour)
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
