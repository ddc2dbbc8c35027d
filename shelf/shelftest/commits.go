package shelftest

import (
	"strings"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// second returns a due time whose nanoseconds matter.
func second(n int) time.Time { return time.Unix(1_800_000_000+int64(n), 123_456_789) }

func deferral(f *fixture) {
	m := f.fill(3)
	f.commit(shelf.Commit{
		Pages: []shelf.Page{m[0].Page, m[1].Page, m[2].Page},
		Moves: []shelf.Move{
			{Message: &m[0], To: second(30), Note: []byte("a")},
			{Message: &m[2], To: second(10), Note: []byte("c")},
			{Message: &m[1], To: second(10)},
		},
	})
	f.equal("left in the log", len(f.read(0)), 0)
	check := func(what string, from shelf.Slot, until time.Time, limit int, want string, wantNext time.Time) {
		f.Helper()
		got, next := f.due(from, until, limit)
		f.equal(what, strings.Join(got, ", "), want)
		f.equal(what+", next", next, wantNext)
	}
	check("too early", shelf.Slot{}, second(10).Add(-1), 9, "", second(10))
	check("on time", shelf.Slot{}, second(10), 9, "body 1/, body 2/c", second(30))
	check("limited", shelf.Slot{}, second(99), 1, "body 1/", second(10))
	check("from a slot", shelf.Slot{Due: second(10), Number: 2}, second(99), 9, "body 2/c, body 0/a", time.Time{})

	entries, _, err := f.shelf.Due(f.Context(), shelf.Slot{}, second(10), 1)
	f.ok(err)
	want := m[1]
	want.Page = shelf.Page{At: want.Page.At}
	f.equal("an entry's message", entries[0].Message, want)
	f.equal("an entry's time", entries[0].Due, second(10))

	f.commit(shelf.Commit{Moves: []shelf.Move{
		{Message: &m[1], From: second(10), To: second(40), Note: []byte("again")},
		{Message: &m[2], From: second(10)},
	}})
	check("after a shift and a deletion", shelf.Slot{}, second(99), 9, "body 0/a, body 1/again", time.Time{})
}

func failures(f *fixture) {
	m := f.fill(12) // 10 must sort after 9
	c := shelf.Commit{}
	for i := range m {
		c.Moves = append(c.Moves, shelf.Move{Message: &m[i], To: shelf.Never})
	}
	f.commit(c)
	due, next := f.due(shelf.Slot{}, second(1e9), 99)
	f.equal("due", len(due), 0)
	f.equal("next", next, shelf.Never)
	page, _ := f.due(shelf.Slot{Due: shelf.Never, Number: 9}, shelf.Never, 2)
	f.equal("a page of failures", page, []string{"body 9/", "body 10/"})
}

func repeatedCommit(f *fixture) {
	m := f.fill(2)
	f.equal("state before any commit", f.state(), ", version 0")
	c := f.commit(shelf.Commit{Pages: []shelf.Page{m[0].Page}, Freed: m[0].Weight(), Floor: 1})
	f.ok(f.shelf.Commit(f.Context(), c))
	f.equal("bytes", f.tail().Bytes, m[1].Weight())
	f.equal("state", f.state(), "state 1, version 1")

	f.commit(shelf.Commit{})
	f.fails(f.shelf.Commit(f.Context(), c), shelf.ErrStale)
	f.fails(f.shelf.Commit(f.Context(), &shelf.Commit{Fence: f.fence, Version: 4}), shelf.ErrStale)
	f.equal("state", f.state(), "state 2, version 2")
}

func staleFence(f *fixture) {
	m := f.fill(1)[0]
	old := f.acquire(alice)
	_, err := f.shelf.Acquire(f.Context(), bob, []shelf.ReplicaID{alice, bob})
	f.fails(err, shelf.ErrOwned)
	f.commit(shelf.Commit{})

	f.acquire(bob) // alice is no longer among the living
	late := &shelf.Commit{Fence: old, Version: 2, State: []byte("late"), Pages: []shelf.Page{m.Page}, Freed: m.Weight()}
	f.fails(f.shelf.Commit(f.Context(), late), shelf.ErrStale)
	f.equal("state", f.state(), "state 1, version 1")
	f.equal("messages", len(f.read(0)), 1)

	f.ok(f.shelf.Release(f.Context(), old))
	_, err = f.shelf.Acquire(f.Context(), alice, []shelf.ReplicaID{alice, bob})
	f.fails(err, shelf.ErrOwned)
	f.ok(f.shelf.Release(f.Context(), f.fence))
	late.Fence = f.fence
	f.fails(f.shelf.Commit(f.Context(), late), shelf.ErrStale)
	_, err = f.shelf.Acquire(f.Context(), alice, []shelf.ReplicaID{alice, bob})
	f.ok(err)
}

func removal(f *fixture) {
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

func forgetting(f *fixture) {
	f.fill(2)
	f.ok(f.store.Remove(f.Context(), f.flow, 2))
	f.store.Forget(f.flow)
	next, err := f.store.Shelf(f.Context(), f.flow)
	f.ok(err)
	f.equal("the store still has the old shelf", next == f.shelf, false)
	f.shelf = next
	f.equal("tail", f.tail(), shelf.Tail{})
}

func reopening(f *fixture) {
	if !f.place.Lasts {
		f.Skip("this store forgets")
	}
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

	f.ok(f.store.Close())
	f.open()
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
