package shelftest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// Progress checks that a store's shelves keep the contract of [shelf.Progress].
func Progress(t *testing.T, newPlace func(*testing.T) Place) {
	run(t, newPlace, "deferred messages come due", testDueEntries)
	run(t, newPlace, "failed messages never come due", testFailedEntries)
	run(t, newPlace, "a repeated commit does nothing", testRepeatedCommit)
	run(t, newPlace, "a stale fence changes nothing", testStaleFence)
}

func testDueEntries(f *fixture) {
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

func testFailedEntries(f *fixture) {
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

func testRepeatedCommit(f *fixture) {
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

func testStaleFence(f *fixture) {
	m := f.fill(1)[0]
	old := f.acquire(alice)
	_, err := f.shelf.Acquire(f.Context(), bob, []shelf.ReplicaID{alice, bob})
	f.fails(err, shelf.ErrOwned)
	f.commit(shelf.Commit{})

	f.acquire(bob) // This succeeds, since alice is not among the members that acquire names.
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

// second returns a due time whose nanoseconds matter.
func second(n int) time.Time { return time.Unix(1_800_000_000+int64(n), 123_456_789) }

func (f *fixture) state() string {
	f.Helper()
	state, version, err := f.shelf.State(f.Context())
	f.ok(err)
	return fmt.Sprintf("%s, version %d", state, version)
}

// due returns the index entries as "body/note", and when the next is due.
func (f *fixture) due(from shelf.Slot, until time.Time, limit int) (entries []string, next time.Time) {
	f.Helper()
	found, next, err := f.shelf.Due(f.Context(), from, until, limit)
	f.ok(err)
	for _, e := range found {
		entries = append(entries, string(e.Message.Body)+"/"+string(e.Note))
	}
	return entries, next
}
