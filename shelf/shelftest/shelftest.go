// Package shelftest checks that a store keeps the contract of package shelf.
package shelftest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Place is where a store under test keeps its data. Nothing is in it at first.
type Place struct {
	// Open opens the store. The suite closes it.
	Open func() shelf.Store
	// Lasts says that what one opening stored is there for the next.
	Lasts bool
}

// Run runs the whole suite. Each test gets a place of its own from newPlace. All places are made
// before Run returns, and the tests then run in parallel.
func Run(t *testing.T, newPlace func(*testing.T) Place) {
	for name, test := range map[string]func(*fixture){
		"numbers are dense":                    denseNumbers,
		"messages come back whole":             wholeMessages,
		"reads are bounded":                    boundedReads,
		"a reader follows the appends":         following,
		"shelves are separate":                 separateShelves,
		"appends wake the dispatcher":          appendsSignal,
		"the cap refuses and frees":            capped,
		"deferred messages come due":           deferral,
		"failed messages never come due":       failures,
		"large bodies":                         largeBodies,
		"a repeated commit does nothing":       repeatedCommit,
		"a stale fence changes nothing":        staleFence,
		"a ticket changes holder":              ticketWithTwoHolders,
		"one key twice in a batch":             keyTwiceInABatch,
		"records swap atomically":              records,
		"leases run out":                       leases,
		"notes reach their holder":             notes,
		"forgetting":                           forgetting,
		"removal":                              removal,
		"all that was stored outlasts a close": reopening,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, place: newPlace(t), flow: "flow-" + rand.Text()}
			t.Parallel()
			f.open()
			t.Cleanup(func() { f.ok(f.store.Close()) })
			test(f)
		})
	}
}

const (
	alice shelf.ReplicaID = 0xa11ce
	bob   shelf.ReplicaID = 1<<63 + 0xb0b // does not fit a signed number
)

type fixture struct {
	*testing.T
	place    Place
	flow     string
	store    shelf.Store
	shelf    shelf.Shelf
	appender *shelf.Appender
	serial   atomic.Uint64
	fence    shelf.Fence
	version  uint64
}

func (f *fixture) open() {
	f.store, f.fence = f.place.Open(), 0
	var err error
	f.shelf, err = f.store.Shelf(f.Context(), f.flow)
	f.ok(err)
	f.appender, err = shelf.NewAppender(f.Context(), f.shelf, 1<<30)
	f.ok(err)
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

func (f *fixture) ticket(h shelf.ReplicaID, key string) *shelf.Message {
	return &shelf.Message{Kind: shelf.Ticket, Origin: shelf.Origin{Replica: h, Serial: f.serial.Add(1)}, Key: []byte(key)}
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
		all, from = append(all, messages...), messages[len(messages)-1].Number+1
	}
}

func (f *fixture) tail() shelf.Tail {
	f.Helper()
	tail, err := f.shelf.Tail(f.Context())
	f.ok(err)
	return tail
}

func (f *fixture) acquire(h shelf.ReplicaID) shelf.Fence {
	f.Helper()
	fence, err := f.shelf.Acquire(f.Context(), h, []shelf.ReplicaID{h})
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
	c.Fence, c.Version, c.State = f.fence, f.version, fmt.Append(nil, "state ", f.version)
	f.ok(f.shelf.Commit(f.Context(), &c))
	return &c
}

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

func numbers(messages []shelf.Message) (all []uint64) {
	for _, m := range messages {
		all = append(all, m.Number)
	}
	return all
}
