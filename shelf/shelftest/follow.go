package shelftest

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/simdc/deviceflow/shelf"
)

// following reads as a dispatcher does, now close behind the appends and now far, since stores take
// short cuts for a reader that keeps up. Each page is one message.
func following(f *fixture) {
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

		from := max(freed, read-min(read, uint64(dice.IntN(8)/7))) // now and then, one again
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

		if upTo := min(read+uint64(dice.IntN(2)), appended); dice.IntN(5) == 0 && upTo > freed { // perhaps one unread
			f.commit(shelf.Commit{Pages: pages[freed:upTo], Floor: upTo})
			left, err := f.shelf.Read(f.Context(), upTo-1, 1<<20)
			f.ok(err)
			f.equal("a freed page is read", len(left) > 0 && left[0].Number < upTo, false)
			freed = upTo
		}
	}
}
