package shelf

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// MaxBatch is the size in bytes at which a batch takes no more messages.
	MaxBatch = 2 << 20
	// maxPage bounds what a dispatcher must read to get at one message, and maxDrafts the work
	// that one append asks of a store.
	maxPage   = 128 << 10
	maxDrafts = 512
	// enough messages make a write worth starting at once. If it waited for all that are ready, the
	// core would have nothing to do during the sync.
	enough = 64
)

// An Appender gathers the messages that arrive while a write is under way into the next write,
// so that one sync serves them all. It also keeps the shelf within its cap.
type Appender struct {
	shelf Shelf
	limit atomic.Int64

	mu                 sync.Mutex
	groups             []*group // waiting to be written; only the last takes more messages
	writing, gathering bool
	stored             int64 // weight on the shelf, as last seen
	pending            int64 // weight admitted and not yet stored
}

// A group is a batch and the callers who wait for it.
type group struct {
	batch  Batch
	data   *[]byte // the drafts' bytes, end to end
	starts []int   // where each draft begins in data
	count  int
	weight int64

	written chan struct{}
	receipt Receipt
	err     error
}

var errBrokenOff = errors.New("a write to the shelf was broken off")

var groupBuffers = sync.Pool{New: func() any { return new([]byte) }}

// NewAppender returns an appender for s, whose messages may weigh limit bytes in all.
func NewAppender(ctx context.Context, s Shelf, limit int64) (*Appender, error) {
	tail, err := s.Tail(ctx)
	if err != nil && !errors.Is(err, ErrDamaged) { // the dispatcher reports damage, and stops the flow
		return nil, err
	}
	a := &Appender{shelf: s, stored: tail.Bytes}
	a.SetLimit(limit)
	return a, nil
}

// SetLimit changes the cap.
func (a *Appender) SetLimit(limit int64) { a.limit.Store(limit) }

// Append returns once m is on the shelf: durably, unless it is a ticket. If m is a ticket that took
// over the place of another with its key, Append returns the other's origin.
// It takes no context, because a write that others share cannot be called off.
func (a *Appender) Append(m *Message) (displaced Origin, err error) {
	a.mu.Lock()
	if err := a.admit(m.Weight()); err != nil {
		a.mu.Unlock()
		return Origin{}, err
	}
	return a.enqueue(m)
}

// enqueue writes a message whose weight is pending. The caller holds mu, which enqueue releases.
func (a *Appender) enqueue(m *Message) (displaced Origin, err error) {
	g := a.openGroup()
	g.add(m)
	work := a.next()
	a.mu.Unlock()

	if work != nil {
		work() // this caller would only wait, and a new goroutine would have to grow its stack
	}
	<-g.written
	return g.receipt.Displaced[m.Origin], g.err
}

// admit counts weight as pending if it fits. The caller holds mu.
func (a *Appender) admit(weight int64) error {
	fits := func() bool { return weight == 0 || a.stored+a.pending+weight <= a.limit.Load() }
	if !fits() {
		// Deliveries may have made room since the last append.
		a.mu.Unlock()
		tail, err := a.shelf.Tail(context.Background())
		a.mu.Lock()
		if err != nil {
			return err
		}
		a.stored = tail.Bytes
		if !fits() {
			return ErrFull
		}
	}
	a.pending += weight
	return nil
}

func (a *Appender) openGroup() *group {
	if n := len(a.groups); n > 0 {
		if g := a.groups[n-1]; len(*g.data) < MaxBatch && len(g.starts) < maxDrafts {
			return g
		}
	}
	g := &group{data: groupBuffers.Get().(*[]byte), written: make(chan struct{})}
	a.groups = append(a.groups, g)
	return g
}

// next returns what must be done for the first group to get written, or nil if that is in hand.
// The caller holds mu, and runs the result without it.
func (a *Appender) next() func() {
	switch {
	case a.writing || len(a.groups) == 0:
	case len(a.groups) > 1 || a.groups[0].count >= enough:
		g := a.takeGroup()
		return func() { a.write(g) }
	case !a.gathering:
		a.gathering = true
		return a.gather
	}
	return nil
}

// gather lets the requests that are ready to run join the first group, and then writes it.
// Without this, a busy core would write each message alone.
func (a *Appender) gather() {
	runtime.Gosched()
	a.mu.Lock()
	a.gathering = false
	if a.writing || len(a.groups) == 0 {
		a.mu.Unlock()
		return
	}
	g := a.takeGroup()
	a.mu.Unlock()
	a.write(g)
}

func (a *Appender) takeGroup() *group {
	g := a.groups[0]
	a.groups, a.writing = slices.Delete(a.groups, 0, 1), true
	return g
}

func (a *Appender) write(g *group) {
	// This may be a request's goroutine, which survives a panic. Those who wait must not wait for ever.
	g.err = errBrokenOff
	defer a.finish(g)
	g.receipt, g.err = a.shelf.Append(context.Background(), g.seal())
}

func (a *Appender) finish(g *group) {
	*g.data = (*g.data)[:0]
	groupBuffers.Put(g.data)

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pending -= g.weight; g.err == nil {
		a.stored = g.receipt.Tail.Bytes
	}
	close(g.written)
	a.writing = false
	if work := a.next(); work != nil {
		go work() // it ends with the last call of Append
	}
}

func (g *group) add(m *Message) {
	keyed := m.Kind == Ticket && len(m.Key) > 0
	last := len(g.starts) - 1
	if last < 0 || keyed || g.batch.Drafts[last].Key != "" || len(*g.data)-g.starts[last] >= maxPage {
		g.batch.Drafts = append(g.batch.Drafts, Draft{})
		g.starts = append(g.starts, len(*g.data))
		last++
	}
	d := &g.batch.Drafts[last]
	if keyed {
		d.Key, d.Ticket = string(m.Key), m.Origin
	}
	if m.Kind == Large {
		d.Bodies = append(d.Bodies, m.Origin)
	}
	d.Count++
	g.count++
	d.Weight += m.Weight()
	g.weight += m.Weight()
	g.batch.Durable = g.batch.Durable || m.Kind != Ticket
	*g.data = m.Encode(*g.data)
}

// seal points the drafts at their bytes, which have now stopped moving.
func (g *group) seal() *Batch {
	end := len(*g.data)
	for i, start := range slices.Backward(g.starts) {
		g.batch.Drafts[i].Data, end = (*g.data)[start:end], start
	}
	return &g.batch
}
