package shelftest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// Log checks that a store's shelves keep the contract of [shelf.Log].
func Log(t *testing.T, newPlace func(*testing.T) Place) {
	run(t, newPlace, "numbers are dense", testDenseNumbers)
	run(t, newPlace, "messages come back whole", testWholeMessages)
	run(t, newPlace, "reads are bounded", testBoundedReads)
	run(t, newPlace, "a reader follows the appends", testReaderFollowsAppends)
	run(t, newPlace, "appends wake the dispatcher", testAppendsSignal)
	run(t, newPlace, "the cap refuses and frees", testCap)
}

func testDenseNumbers(f *fixture) {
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
		f.equal("position among its writer's messages", i, next[w])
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

func testWholeMessages(f *fixture) {
	want := f.message(strings.Repeat("\x00\xff\r\n", shelf.MaxInline/4))
	want.Origin.Replica = bob
	want.Key = []byte("key\x00")
	want.Device = []byte("phone 7")
	want.Protocol = 3
	f.add(want)
	got := f.read(0)[0]
	got.Page = shelf.Page{}
	f.equal("message", got, *want)
}

func testBoundedReads(f *fixture) {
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

// testReaderFollowsAppends reads as a dispatcher does, now close behind the appends and now far, since stores take
// short cuts for a reader that keeps up. Each page is one message.
func testReaderFollowsAppends(f *fixture) {
	f.acquire(alice)
	dice := rand.New(rand.NewPCG(1, 2))
	body := func(number uint64) string { return fmt.Sprint(number, strings.Repeat(".", int(number%7)*1000)) }
	var pages []shelf.Page // listed so far
	var appended, read, freed uint64
	for turn := range 150 {
		burst := dice.IntN(3)
		if turn == 100 {
			burst = 300
		}
		for range burst {
			f.add(f.message(body(appended)))
			appended++
		}

		listed, err := f.shelf.Pages(f.Context(), uint64(len(pages)), 1000)
		f.ok(err)
		pages = append(pages, listed...)
		f.equal("pages listed", uint64(len(pages)), appended)

		from := read
		if dice.IntN(8) == 7 && from > 0 {
			from-- // Now and then, a message is read again.
		}
		from = max(from, freed)
		if dice.IntN(4) > 0 && from < appended {
			messages, err := f.shelf.Read(f.Context(), from, 1<<dice.IntN(22))
			f.ok(err)
			f.equal("a read brings something", len(messages) > 0, true)
			for i, m := range messages {
				number := from + uint64(i)
				f.equal("a message", []any{m.Number, string(m.Body), m.Page}, []any{number, body(number), pages[number]})
			}
			read = max(read, from+uint64(len(messages)))
		}

		upTo := min(read+uint64(dice.IntN(2)), appended) // This may free a page that has not been read.
		if dice.IntN(5) == 0 && upTo > freed {
			f.commit(shelf.Commit{Pages: pages[freed:upTo], Floor: upTo})
			left, err := f.shelf.Read(f.Context(), upTo-1, 1<<20)
			f.ok(err)
			f.equal("a freed page is read", len(left) > 0 && left[0].Number < upTo, false)
			freed = upTo
		}
	}
}

func testAppendsSignal(f *fixture) {
	f.acquire(alice)
	var told atomic.Uint64
	signal := notify.New()
	f.shelf.Watch(func(next uint64) {
		told.Store(next)
		signal.Wake()
	})
	for appended := uint64(1); appended <= 3; appended++ {
		told.Store(0)
		f.fill(1)
		for told.Load() == 0 {
			select {
			case <-signal:
			case <-time.After(10 * time.Second):
				f.Fatal("no signal after an append")
			}
		}
		if next := told.Load(); next != math.MaxUint64 {
			f.equal("the tail that the watcher is told", next, appended)
		}
	}
}

func testCap(f *fixture) {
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
