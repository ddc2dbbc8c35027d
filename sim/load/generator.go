package load

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf"
)

const (
	// readAtOnce is how many messages a backlog makes for each read.
	readAtOnce = 128
	// lookAhead is how long before it closes a round is listed. Each one that is adds to every commit.
	lookAhead = 10 * tick
)

// A backlog is the dispatcher's source in a load test. It has all of the test's messages, a page for each round,
// and stores none of them: a message is only a number, from which the sender makes the request.
type backlog struct {
	delayed
	test  *Test
	grown notify.Signal // has the dispatcher look for more rounds

	size     uint64   // of a round's page; the first is larger by what each round leaves to the next
	total    int      // messages that will meet a fate
	names    []string // of the devices; nil if they go by their numbers
	devices  uint64
	byDevice bool // the strategy asks which sent a message
	start    time.Time
	period   time.Duration // between closes
}

func newBacklog(t *Test) (*backlog, error) {
	b := &backlog{test: t, grown: notify.New(), size: uint64(t.Strategy.Takes(t.Messages)), names: t.Strategy.Devices()}
	if b.names != nil && t.Devices > len(b.names) {
		return nil, strict.Errorf("devices", "the strategy's availability lists only %d", len(b.names))
	}
	b.waiting = btree.NewBTreeGOptions(wait.before, btree.Options{NoLocks: true})
	b.byDevice = t.Strategy.UsesDevices()
	b.total, b.devices = t.Rounds*int(b.size), uint64(cmp.Or(t.Devices, len(b.names), int(b.size)))
	return b, nil
}

// begin closes the first round at start, and returns how long all the schedules take.
func (b *backlog) begin(start time.Time) time.Duration {
	b.start, b.period = start, max(b.test.Strategy.Schedule(0, b.test.Messages, start).End().Sub(start), 0)
	return time.Duration(min(float64(b.period)*float64(b.test.Rounds), float64(forever)))
}

// appendDevice appends the name of the device that sends a message.
func (b *backlog) appendDevice(dst []byte, number uint64) []byte {
	if b.names != nil {
		return append(dst, b.names[number%b.devices]...)
	}
	return strconv.AppendUint(dst, number%b.devices, 10)
}

// page returns the page of a message, or one past the last.
func (b *backlog) page(number uint64) shelf.Page {
	first := uint64(b.test.Messages)
	if number < first {
		return shelf.Page{End: first, At: b.start}
	}
	round := (number-first)/b.size + 1
	end := first + round*b.size
	return shelf.Page{First: end - b.size, End: end, At: b.start.Add(time.Duration(round) * b.period)}
}

func (b *backlog) end() uint64 { return uint64(b.total+b.test.Messages) - b.size }

func (b *backlog) Tail(context.Context) (shelf.Tail, error) { return shelf.Tail{Next: b.end()}, nil }

// State is always empty, since a load test is never resumed.
func (b *backlog) State(context.Context) ([]byte, uint64, error) { return nil, 0, nil }

// advance says that time has passed, which may have brought more rounds into view.
func (b *backlog) advance() { b.grown.Wake() }

// Pages also lists rounds that are about to close, since a round is cut by the time on its page.
func (b *backlog) Pages(_ context.Context, from uint64, limit int) (pages []shelf.Page, _ error) {
	for ; from < b.end() && len(pages) < limit && time.Until(b.page(from).At) < lookAhead; from = pages[len(pages)-1].End {
		pages = append(pages, b.page(from))
	}
	return pages, nil
}

func (b *backlog) Read(_ context.Context, from uint64, _ int) ([]shelf.Message, error) {
	page := b.page(from)
	messages := make([]shelf.Message, min(page.End-from, readAtOnce))
	for i := range messages {
		messages[i] = b.message(from+uint64(i), page)
	}
	return messages, nil
}

func (b *backlog) message(number uint64, page shelf.Page) shelf.Message {
	m := shelf.Message{Number: number, Page: page, Size: b.test.Request.size()}
	if b.byDevice {
		m.Device = b.appendDevice(nil, number)
	}
	return m
}
