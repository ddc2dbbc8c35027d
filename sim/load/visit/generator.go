package visit

import (
	"context"
	"strconv"
	"time"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf"
)

const (
	// messagesPerRead is how many messages a generator makes for each read.
	messagesPerRead = 128
	// lookAhead is how long before its close a round is listed. It is short, since each listed round adds to every commit.
	lookAhead = 10 * tick
)

// A generator is the dispatcher's source in a load test. It lists all of the test's messages, a page for each round,
// and stores none of them: a message is only a number, from which the sender makes the request.
type generator struct {
	dueIndex
	test *Plan

	// roundSize is how many messages each round sends, and so the size of a page.
	// The first page is larger, by the messages that each round leaves over for the next.
	roundSize uint64
	// total is how many messages will meet a fate.
	total int

	// devices is how many devices take turns. names has their names, or is nil if they go by their numbers.
	devices uint64
	names   []string
	// byDevice is set if the strategy needs to know which device sent a message.
	byDevice bool

	// The first round closes at start, and another after each period.
	start  time.Time
	period time.Duration
}

func newGenerator(t *Plan) (*generator, error) {
	names := t.Strategy.Devices()
	if names != nil && t.Devices > len(names) {
		return nil, strict.Errorf("devices", "the strategy's availability lists only %d", len(names))
	}
	roundSize := t.Strategy.Takes(t.Messages)
	devices := t.Devices
	if devices == 0 {
		devices = len(names)
	}
	if devices == 0 {
		devices = roundSize
	}
	return &generator{
		dueIndex:  dueIndex{waiting: btree.NewBTreeGOptions(dueEntry.before, btree.Options{NoLocks: true})},
		test:      t,
		roundSize: uint64(roundSize),
		total:     t.Rounds * roundSize,
		devices:   uint64(devices),
		names:     names,
		byDevice:  t.Strategy.UsesDevices(),
	}, nil
}

// begin closes the first round at start, and returns how long all the schedules take.
func (g *generator) begin(start time.Time) time.Duration {
	g.start = start
	g.period = max(g.test.Strategy.Schedule(0, g.test.Messages, start).End().Sub(start), 0)
	return time.Duration(min(float64(g.period)*float64(g.test.Rounds), float64(forever)))
}

// appendDevice appends the name of the device that sends a message.
func (g *generator) appendDevice(dst []byte, number uint64) []byte {
	if g.names != nil {
		return append(dst, g.names[number%g.devices]...)
	}
	return strconv.AppendUint(dst, number%g.devices, 10)
}

// page returns the page that holds a message. A number beyond the last message gives a page beyond the last.
func (g *generator) page(number uint64) shelf.Page {
	first := uint64(g.test.Messages)
	if number < first {
		return shelf.Page{End: first, At: g.start}
	}
	round := (number-first)/g.roundSize + 1
	end := first + round*g.roundSize
	return shelf.Page{First: end - g.roundSize, End: end, At: g.start.Add(time.Duration(round) * g.period)}
}

// end returns the number after that of the last message.
func (g *generator) end() uint64 { return uint64(g.total+g.test.Messages) - g.roundSize }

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
	m := shelf.Message{Number: number, Page: page, Size: g.test.Workload.Request.size()}
	if g.byDevice {
		m.Device = g.appendDevice(nil, number)
	}
	return m
}
