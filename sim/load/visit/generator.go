package visit

import (
	"context"
	"math/bits"
	"sort"
	"time"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// messagesPerRead is how many messages a generator makes for each read.
	messagesPerRead = 128
	// lookAhead is how long before its close a round is listed. It is short, since each listed round adds to every commit.
	lookAhead = 10 * tick
)

// A generator is the dispatcher's source in a load test. It lists all of the test's messages, a page for each round,
// and stores none of them: a message is only a number, from which the sender makes the visit.
type generator struct {
	dueIndex
	plan *Plan

	// roundSize is how many messages each round sends, and so the size of a page.
	// The first page is larger, by the messages that each round leaves over for the next.
	roundSize uint64
	// total is how many messages will meet a fate.
	total int

	fleet *fleet
	// byDevice is set if the dispatcher needs to know which device makes a visit.
	byDevice bool
	// scripts is how many the visits have among them, and size is the bytes that the first one sends.
	scripts uint64
	size    int64
	// recorded has the time at which each script began, if a replay keeps its own timing. Each script then has a page.
	recorded []time.Duration

	// The first round closes at start, and another after each period.
	start  time.Time
	period time.Duration
}

func newGenerator(p *Plan, f *fleet) *generator {
	roundSize := p.Strategy.Takes(p.Messages)
	return &generator{
		dueIndex:  dueIndex{waiting: btree.NewBTreeGOptions(dueEntry.before, btree.Options{NoLocks: true})},
		plan:      p,
		roundSize: uint64(roundSize),
		total:     p.Rounds * roundSize,
		fleet:     f,
		byDevice:  p.Strategy.UsesDevices() || f.profiles != nil,
	}
}

// begin closes the first round at start, and returns how long all the schedules take.
func (g *generator) begin(start time.Time) time.Duration {
	g.start = start
	if g.recorded != nil {
		return g.recorded[len(g.recorded)-1]
	}
	g.period = max(g.plan.Strategy.Schedule(0, g.plan.Messages, start).End().Sub(start), 0)
	return time.Duration(min(float64(g.period)*float64(g.plan.Rounds), float64(forever)))
}

// scriptOf returns the index of a visit's script. The scripts take turns, but on their own timing each has its visits together.
func (g *generator) scriptOf(number uint64) uint64 {
	if g.recorded == nil {
		return (number + g.plan.FirstVisit) % g.scripts
	}
	return scale(number, g.scripts, g.roundSize)
}

// scale returns n times a over b, rounded down, without overflow. n must be less than b.
func scale(n, a, b uint64) uint64 {
	high, low := bits.Mul64(n, a)
	quotient, _ := bits.Div64(high, low, b)
	return quotient
}

// recordedPage is page for a replay on its own timing.
func (g *generator) recordedPage(number uint64) shelf.Page {
	script := g.scriptOf(min(number, g.roundSize-1))
	firstOf := func(script uint64) uint64 {
		return uint64(sort.Search(int(g.roundSize), func(n int) bool { return g.scriptOf(uint64(n)) >= script }))
	}
	return shelf.Page{First: firstOf(script), End: firstOf(script + 1), At: g.start.Add(g.recorded[script])}
}

// page returns the page that holds a message. A number beyond the last message gives a page beyond the last.
func (g *generator) page(number uint64) shelf.Page {
	if g.recorded != nil {
		return g.recordedPage(number)
	}
	first := uint64(g.plan.Messages)
	if number < first {
		return shelf.Page{End: first, At: g.start}
	}
	round := (number-first)/g.roundSize + 1
	end := first + round*g.roundSize
	return shelf.Page{First: end - g.roundSize, End: end, At: g.start.Add(time.Duration(round) * g.period)}
}

// end returns the number after that of the last message.
func (g *generator) end() uint64 { return uint64(g.total+g.plan.Messages) - g.roundSize }

// Tail implements [dispatcher.Source].
func (g *generator) Tail(context.Context) (shelf.Tail, error) { return shelf.Tail{Next: g.end()}, nil }

// State implements [dispatcher.Source]. The state is always empty, since a load test is never resumed.
func (g *generator) State(context.Context) ([]byte, uint64, error) { return nil, 0, nil }

// Pages implements [dispatcher.Source]. It also lists the rounds that are about to close. They do not close early,
// since the dispatcher cuts a round by the time on its page.
func (g *generator) Pages(_ context.Context, from uint64, limit int) ([]shelf.Page, error) {
	var pages []shelf.Page
	for from < g.end() && len(pages) < limit {
		page := g.page(from)
		if time.Until(page.At) >= lookAhead {
			break
		}
		pages = append(pages, page)
		from = page.End
	}
	return pages, nil
}

// Read implements [dispatcher.Source].
func (g *generator) Read(_ context.Context, from uint64, _ int) ([]shelf.Message, error) {
	page := g.page(from)
	messages := make([]shelf.Message, min(page.End-from, messagesPerRead))
	for i := range messages {
		messages[i] = g.message(from+uint64(i), page)
	}
	return messages, nil
}

func (g *generator) message(number uint64, page shelf.Page) shelf.Message {
	m := shelf.Message{Number: number, Page: page, Size: g.size}
	if g.byDevice {
		m.Device, _ = g.fleet.profileName(g.fleet.deviceOf(number))
	}
	return m
}
