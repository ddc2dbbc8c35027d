package shelftest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/shelf"
)

// Shelves checks that a store keeps the contract of [shelf.Shelves], and that all it stored outlasts a reopening.
func Shelves(t *testing.T, newPlace func(*testing.T) Place) {
	run(t, newPlace, "shelves are separate", testSeparateShelves)
	run(t, newPlace, "a removed shelf starts again", testRemove)
	run(t, newPlace, "a forgotten shelf is replaced", testForget)
	run(t, newPlace, "all that was stored outlasts a close", testReopen)
}

func testSeparateShelves(f *fixture) {
	f.fill(2)
	f.commit(shelf.Commit{})
	for _, flow := range []string{f.flow + "2", f.flow[:len(f.flow)-1]} {
		other, err := f.store.Shelf(f.Context(), flow)
		f.ok(err)
		tail, err := other.Tail(f.Context())
		f.ok(err)
		state, _, err := other.State(f.Context())
		f.ok(err)
		f.equal("another flow's tail and state", fmt.Sprint(tail, state == nil), "{0 0} true")
		f.ok(f.store.Remove(f.Context(), flow, 0))
	}
	f.equal("messages", len(f.read(0)), 2)
}

func testRemove(f *fixture) {
	m := f.fill(2)
	f.add(f.ticket(alice, "k"))
	c := f.commit(shelf.Commit{Moves: []shelf.Move{{Message: &m[0], To: shelf.Never}}})
	f.fails(f.store.Remove(f.Context(), f.flow, 2), shelf.ErrStale)
	f.ok(f.store.Remove(f.Context(), f.flow, 3))
	_, err := f.appender.Append(f.message("late"))
	f.fails(err, shelf.ErrRemoved)
	c.Version = 1
	f.fails(f.shelf.Commit(f.Context(), c), shelf.ErrStale)

	f.shelf, err = f.store.Shelf(f.Context(), f.flow)
	f.ok(err)
	entries, _ := f.due(shelf.Slot{}, shelf.Never, 9)
	f.equal("entries", len(entries), 0)
	f.equal("state", f.state(), ", version 0")
	f.equal("tail", f.tail(), shelf.Tail{})
	f.equal("displaced by a key from before", f.add(f.ticket(alice, "k")), shelf.Origin{})
	f.equal("numbers", numbers(f.read(0)), []uint64{0})
	f.equal("a new fence is the old one", f.acquire(alice) == c.Fence, false)
}

func testForget(f *fixture) {
	f.fill(2)
	f.ok(f.store.Remove(f.Context(), f.flow, 2))
	f.store.Forget(f.flow)
	next, err := f.store.Shelf(f.Context(), f.flow)
	f.ok(err)
	f.equal("the store still has the old shelf", next == f.shelf, false)
	f.shelf = next
	f.equal("tail", f.tail(), shelf.Tail{})
}

func testReopen(f *fixture) {
	f.skipUnlessLasting()
	m := f.fill(3)
	large := f.message("")
	large.Kind = shelf.Large
	f.ok(f.appender.AppendLarge(large, strings.NewReader("a large body")))
	f.commit(shelf.Commit{
		Pages: []shelf.Page{m[0].Page, m[1].Page}, Freed: m[0].Weight(), Floor: 2,
		Moves: []shelf.Move{{Message: &m[1], To: second(5), Note: []byte("note")}},
	})
	f.ok(f.store.Swap(f.Context(), f.flow, 0, map[string][]byte{"a": []byte("1")}))
	tail, log := f.tail(), f.read(0)

	f.reopen()
	f.equal("tail", f.tail(), tail)
	f.equal("log", f.read(0), log)
	f.equal("state", f.state(), "state 1, version 1")
	f.equal("body", string(f.body(large)), "a large body")
	entries, _ := f.due(shelf.Slot{}, second(5), 9)
	f.equal("index", entries, []string{"body 1/note"})
	f.equal("records", f.records(0), "map[a:1], revision 1")
	f.equal("the next number", f.fill(1)[0].Number, uint64(4))
	f.commit(shelf.Commit{})
}
