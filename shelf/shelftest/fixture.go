package shelftest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/simdc/deviceflow/shelf"
)

// The tests' two replicas.
const (
	alice shelf.ReplicaID = 0xa11ce
	bob   shelf.ReplicaID = 1<<63 + 0xb0b // This id does not fit a signed number.
)

// A fixture is one test's open store, with the shelf of a flow that no other test uses.
type fixture struct {
	*testing.T
	place    Place
	flow     string
	store    shelf.Store
	shelf    shelf.Shelf
	appender *shelf.Appender
	// serial is the last serial number that a message was given.
	serial atomic.Uint64
	// fence and version are those of the last acquire and the last commit.
	fence   shelf.Fence
	version uint64
}

// run starts a parallel subtest. It makes the test's place at once, and opens the store when the test goes on.
func run(t *testing.T, newPlace func(*testing.T) Place, name string, test func(*fixture)) {
	t.Run(name, func(t *testing.T) {
		f := &fixture{T: t, place: newPlace(t), flow: "flow-" + rand.Text()}
		t.Parallel()
		f.open()
		t.Cleanup(func() { f.ok(f.store.Close()) })
		test(f)
	})
}

func (f *fixture) open() {
	f.store = f.place.Open()
	f.fence = 0
	var err error
	f.shelf, err = f.store.Shelf(f.Context(), f.flow)
	f.ok(err)
	f.appender, err = shelf.NewAppender(f.Context(), f.shelf, 1<<30)
	f.ok(err)
}

func (f *fixture) reopen() {
	f.Helper()
	f.ok(f.store.Close())
	f.open()
}

func (f *fixture) skipUnlessLasting() {
	if !f.place.Lasts {
		f.Skip("this store keeps nothing once it is closed")
	}
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) fails(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got error %v, want %v", err, want)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fixture) message(body string) *shelf.Message {
	return &shelf.Message{
		Origin: shelf.Origin{Replica: alice, Serial: f.serial.Add(1)},
		Head:   []byte("POST / HTTP/1.1\r\n"), Body: []byte(body), Size: int64(len(body)),
	}
}

func (f *fixture) ticket(replica shelf.ReplicaID, key string) *shelf.Message {
	return &shelf.Message{Kind: shelf.Ticket, Origin: shelf.Origin{Replica: replica, Serial: f.serial.Add(1)}, Key: []byte(key)}
}

// add appends a message as a page of its own, and returns the ticket that it displaced.
func (f *fixture) add(m *shelf.Message) shelf.Origin {
	f.Helper()
	displaced, err := f.appender.Append(m)
	f.ok(err)
	return displaced
}

// fill appends n messages, a page each, and reads them back.
func (f *fixture) fill(n int) []shelf.Message {
	f.Helper()
	from := f.tail().Next
	for i := range n {
		f.add(f.message(fmt.Sprint("body ", i)))
	}
	return f.read(from)
}

func (f *fixture) read(from uint64) (all []shelf.Message) {
	f.Helper()
	for {
		messages, err := f.shelf.Read(f.Context(), from, 1<<20)
		f.ok(err)
		if len(messages) == 0 {
			return all
		}
		all = append(all, messages...)
		from = messages[len(messages)-1].Number + 1
	}
}

func (f *fixture) tail() shelf.Tail {
	f.Helper()
	tail, err := f.shelf.Tail(f.Context())
	f.ok(err)
	return tail
}

func (f *fixture) acquire(replica shelf.ReplicaID) shelf.Fence {
	f.Helper()
	fence, err := f.shelf.Acquire(f.Context(), replica, []shelf.ReplicaID{replica})
	f.ok(err)
	f.fence = fence
	return fence
}

// commit gives c the next version and the present fence, and commits it.
func (f *fixture) commit(c shelf.Commit) *shelf.Commit {
	f.Helper()
	if f.fence == 0 {
		f.acquire(alice)
	}
	f.version++
	c.Fence = f.fence
	c.Version = f.version
	c.State = fmt.Append(nil, "state ", f.version)
	f.ok(f.shelf.Commit(f.Context(), &c))
	return &c
}

func numbers(messages []shelf.Message) (all []uint64) {
	for _, m := range messages {
		all = append(all, m.Number)
	}
	return all
}
