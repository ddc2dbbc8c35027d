package shelftest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing/iotest"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

func denseNumbers(f *fixture) {
	const writers, each = 40, 25
	began := f.store.Now()
	var appending sync.WaitGroup
	for w := range writers {
		appending.Go(func() {
			for i := range each {
				if _, err := f.appender.Append(f.message(fmt.Sprint(w, " ", i))); err != nil {
					f.Error(err)
				}
			}
		})
	}
	appending.Wait()

	messages, next := f.read(0), map[int]int{}
	f.equal("messages", len(messages), writers*each)
	var weight int64
	for n, m := range messages {
		var w, i int
		_, err := fmt.Sscan(string(m.Body), &w, &i)
		f.ok(err)
		f.equal("number", m.Number, uint64(n))
		f.equal("place among its writer's messages", i, next[w])
		next[w]++
		weight += m.Weight()
	}
	f.equal("tail", f.tail(), shelf.Tail{Next: writers * each, Bytes: weight})

	pages, err := f.shelf.Pages(f.Context(), 0, writers*each)
	f.ok(err)
	const clockSlack = time.Second // a shared store's Now is an estimate
	last := shelf.Page{At: began.Add(-clockSlack)}
	for _, p := range pages {
		if p.First != last.End || p.At.Before(last.At) || p.At.After(f.store.Now().Add(clockSlack)) {
			f.Fatalf("page %v cannot follow %v", p, last)
		}
		f.equal("page of its first message", messages[p.First].Page, p)
		last = p
	}
	f.equal("end of the last page", last.End, uint64(writers*each))
}

func wholeMessages(f *fixture) {
	want := f.message(strings.Repeat("\x00\xff\r\n", shelf.MaxInline/4))
	want.Origin.Replica, want.Key, want.Device, want.Protocol = bob, []byte("key\x00"), []byte("phone 7"), 3
	f.add(want)
	got := f.read(0)[0]
	got.Page = shelf.Page{}
	f.equal("message", got, *want)
}

func boundedReads(f *fixture) {
	f.fill(5)
	messages, err := f.shelf.Read(f.Context(), 2, 1)
	f.ok(err)
	f.equal("a read of one byte", numbers(messages), []uint64{2})
	pages, err := f.shelf.Pages(f.Context(), 1, 2)
	f.ok(err)
	f.equal("two pages from 1", fmt.Sprint(len(pages), pages[0].First, pages[1].End), "2 1 3")
	f.equal("past the tail", len(f.read(5)), 0)

	f.commit(shelf.Commit{Pages: []shelf.Page{pages[0], pages[1]}})
	f.equal("what is left", numbers(f.read(0)), []uint64{0, 3, 4})
}

func separateShelves(f *fixture) {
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

func appendsSignal(f *fixture) {
	f.acquire(alice)
	appended := f.shelf.Appended()
	for range 3 {
		f.fill(1)
		select {
		case <-appended:
		case <-time.After(10 * time.Second):
			f.Fatal("no signal after an append")
		}
	}
}

func capped(f *fixture) {
	first := f.fill(1)[0]
	f.appender.SetLimit(2 * first.Weight())
	f.fill(1)
	_, err := f.appender.Append(f.message("body 0"))
	f.fails(err, shelf.ErrFull)
	f.add(f.ticket(alice, "")) // weighs nothing

	f.commit(shelf.Commit{Pages: []shelf.Page{first.Page}, Freed: first.Weight(), Floor: 1})
	f.fill(1)
	f.equal("tail", f.tail(), shelf.Tail{Next: 4, Bytes: 2 * first.Weight()})
}

func largeBodies(f *fixture) {
	body := make([]byte, 5<<20+17)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(body)
	large := func() *shelf.Message {
		m := f.message("")
		m.Kind = shelf.Large
		return m
	}
	gone := func(m *shelf.Message) {
		f.Helper()
		_, err := m.OpenBody(f.Context(), f.shelf.Bodies())
		f.fails(err, blob.ErrNoObject)
	}

	broken, cut := large(), errors.New("the device left")
	f.fails(f.appender.AppendLarge(broken, io.MultiReader(bytes.NewReader(body), iotest.ErrReader(cut))), cut)
	gone(broken)
	f.appender.SetLimit(1 << 20)
	tooLarge := large()
	f.fails(f.appender.AppendLarge(tooLarge, bytes.NewReader(body)), shelf.ErrFull)
	gone(tooLarge)
	f.equal("tail after two refusals", f.tail(), shelf.Tail{})

	f.appender.SetLimit(math.MaxInt64)
	f.ok(f.appender.AppendLarge(large(), iotest.HalfReader(bytes.NewReader(body))))
	m := &f.read(0)[0]
	f.equal("size", m.Size, int64(len(body)))
	f.equal("the body is the same", bytes.Equal(f.body(m), body), true)

	f.commit(shelf.Commit{Pages: []shelf.Page{m.Page}, Bodies: []shelf.Origin{m.Origin}, Freed: m.Weight(), Floor: 1})
	gone(m)
	f.equal("tail", f.tail(), shelf.Tail{Next: 1})
}

func (f *fixture) body(m *shelf.Message) []byte {
	f.Helper()
	r, err := m.OpenBody(f.Context(), f.shelf.Bodies())
	f.ok(err)
	defer r.Close()
	data, err := io.ReadAll(r)
	f.ok(err)
	return data
}

func ticketWithTwoHolders(f *fixture) {
	first, other, retry := f.ticket(alice, "k"), f.ticket(bob, "other"), f.ticket(bob, "k")
	f.equal("displaced by a new key", f.add(first), shelf.Origin{})
	f.equal("displaced by another key", f.add(other), shelf.Origin{})
	f.equal("displaced by the retry", f.add(retry), first.Origin)
	tickets := f.read(0)
	f.equal("places", numbers(tickets), []uint64{0, 1})

	redeem := func(m *shelf.Message, expected shelf.Origin) shelf.Origin {
		holder, err := f.shelf.ClaimKey(f.Context(), m, expected)
		f.ok(err)
		return holder
	}
	f.equal("holder of the first place", redeem(&tickets[0], first.Origin), retry.Origin)
	third := f.ticket(alice, "k")
	f.equal("displaced while the key still lives", f.add(third), retry.Origin)
	f.equal("holder of the first place, as expected", redeem(&tickets[0], third.Origin), third.Origin)
	f.equal("holder of the second place", redeem(&tickets[1], other.Origin), other.Origin)

	// The key is free again, and redeeming its old place once more must not touch the new one.
	again := f.ticket(alice, "k")
	f.equal("displaced after the key's life", f.add(again), shelf.Origin{})
	f.equal("holder of a place already redeemed", redeem(&tickets[0], again.Origin), again.Origin)
	f.equal("displaced from the new place", f.add(f.ticket(bob, "k")), again.Origin)
	f.equal("received", f.tail().Next, uint64(3))
}

func keyTwiceInABatch(f *fixture) {
	a, b, plain := f.ticket(alice, "k"), f.ticket(alice, "k"), f.message("after")
	receipt, err := f.shelf.Append(f.Context(), &shelf.Batch{Drafts: []shelf.Draft{
		{Data: a.Encode(nil), Count: 1, Key: "k", Ticket: a.Origin},
		{Data: b.Encode(nil), Count: 1, Key: "k", Ticket: b.Origin},
		{Data: plain.Encode(nil), Count: 1, Weight: plain.Weight()},
	}})
	f.ok(err)
	f.equal("receipt", receipt, shelf.Receipt{
		Tail:      shelf.Tail{Next: 2, Bytes: plain.Weight()},
		Displaced: map[shelf.Origin]shelf.Origin{b.Origin: a.Origin},
	})
	f.equal("the message behind them", string(f.read(1)[0].Body), "after")
}
