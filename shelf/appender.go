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
	// maxPage is the size in bytes at which a page takes no more messages. It bounds what a dispatcher must read
	// to get at one message.
	maxPage = 128 << 10
	// maxDrafts bounds the pages in a batch, and so the work that one append asks of a store.
	maxDrafts = 512
	// writeAtOnce is the number of messages that make a write worth starting without delay. If the write waited for all
	// the requests that are ready to run, the processor would have nothing to do during the sync.
	// The exact value matters little: 32 and 112 measured the same.
	writeAtOnce = 64
	// overlapSize is the size in bytes from which a batch is written while one other is under way, which keeps a
	// disk busy. A smaller batch waits and grows, since a sync costs more than its bytes.
	overlapSize = MaxBatch / 2
)

// An Appender gathers the messages that arrive while a write is under way into the next write,
// so that one sync serves them all. It also keeps the shelf within its cap. It is safe for concurrent use.
//
// It has no goroutine of its own. A caller that finds no write under way does the write itself.
type Appender struct {
	shelf Shelf
	limit atomic.Int64

	mu sync.Mutex
	// groups wait to be written, oldest first. Only the last takes more messages.
	groups []*group
	// writing counts the writes that are under way, and gathering says that a goroutine is about to start one.
	writing   int
	gathering bool
	// storedWeight is the weight on the shelf, as the appender last saw it.
	storedWeight int64
	// pendingWeight is the weight that has been admitted and is not yet stored.
	pendingWeight int64
}

// A group is a batch that is being filled or written, and the result for the callers who wait for it.
type group struct {
	batch Batch
	// data has the bytes of all the drafts, end to end. It comes from groupBuffers.
	data *[]byte
	// starts says where each draft begins in data.
	starts []int
	count  int
	weight int64

	// written is closed once receipt and err are set.
	written chan struct{}
	receipt Receipt
	err     error
	// callbacks are for the messages that came from Submit.
	callbacks []callback
}

type callback struct {
	origin Origin
	done   func(displaced Origin, err error)
}

var errBrokenOff = errors.New("a write to the shelf was broken off")

var groupBuffers = sync.Pool{New: func() any { return new([]byte) }}

// NewAppender returns an appender for s, whose messages may weigh limit bytes in all.
func NewAppender(ctx context.Context, s Shelf, limit int64) (*Appender, error) {
	tail, err := s.Tail(ctx)
	if err != nil && !errors.Is(err, ErrDamaged) { // The dispatcher reports damage, and stops the flow.
		return nil, err
	}
	a := &Appender{shelf: s, storedWeight: tail.Bytes}
	a.SetLimit(limit)
	return a, nil
}

// SetLimit changes the cap.
func (a *Appender) SetLimit(limit int64) { a.limit.Store(limit) }

// Append returns once m is on the shelf: durably, unless it is a ticket. If m is a ticket that took
// over a live key, Append returns the key's previous owner.
// Append takes no context, because a write that others share cannot be called off.
func (a *Appender) Append(m *Message) (displaced Origin, err error) {
	a.mu.Lock()
	if err := a.admit(m.Weight()); err != nil {
		a.mu.Unlock()
		return Origin{}, err
	}
	return a.enqueue(m)
}

// Submit is Append for a caller that must not wait for the write, such as a connection that carries many requests. It keeps
// no reference to m. It calls done once, on another goroutine, and done must not block, since it holds up the rest of its batch.
// Submit may ask the store how full the shelf is, but never for a ticket.
func (a *Appender) Submit(m *Message, done func(displaced Origin, err error)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.admit(m.Weight()); err != nil {
		go done(Origin{}, err)
		return
	}
	g := a.openGroup()
	g.add(m)
	g.callbacks = append(g.callbacks, callback{origin: m.Origin, done: done})
	if work := a.nextWork(); work != nil {
		go work()
	}
}

// enqueue writes a message whose weight is pending. The caller holds mu, which enqueue releases.
func (a *Appender) enqueue(m *Message) (displaced Origin, err error) {
	g := a.openGroup()
	g.add(m)
	work := a.nextWork()
	a.mu.Unlock()

	if work != nil {
		work() // This caller would only wait otherwise, and a new goroutine would have to grow its stack.
	}
	<-g.written
	return g.receipt.Displaced[m.Origin], g.err
}

// admit counts weight as pending if it fits under the cap. The caller holds mu, which admit may release for a while.
func (a *Appender) admit(weight int64) error {
	fits := func() bool { return weight == 0 || a.storedWeight+a.pendingWeight+weight <= a.limit.Load() }
	if !fits() {
		// Deliveries may have made room since the last append.
		a.mu.Unlock()
		tail, err := a.shelf.Tail(context.Background())
		a.mu.Lock()
		if err != nil {
			return err
		}
		a.storedWeight = tail.Bytes
		if !fits() {
			return ErrFull
		}
	}
	a.pendingWeight += weight
	return nil
}

// openGroup returns the group that takes the next message. The caller holds mu.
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

// nextWork returns what must be done for the first group to get written, or nil if another goroutine will see to that.
// The caller holds mu, and runs the result without it.
func (a *Appender) nextWork() func() {
	if len(a.groups) == 0 {
		return nil
	}
	first := a.groups[0]
	isLarge := len(*first.data) >= overlapSize
	isReady := isLarge || len(a.groups) > 1 || first.count >= writeAtOnce
	if (a.writing == 0 && isReady) || (a.writing == 1 && isLarge) {
		g := a.takeGroup()
		return func() { a.write(g) }
	}
	if a.writing > 0 || a.gathering {
		return nil
	}
	a.gathering = true
	return a.gather
}

// gather lets the requests that are ready to run join the first group, and then writes it.
// Without this, a busy processor would write each message alone.
func (a *Appender) gather() {
	runtime.Gosched()
	a.mu.Lock()
	a.gathering = false
	if a.writing > 0 || len(a.groups) == 0 {
		a.mu.Unlock()
		return
	}
	g := a.takeGroup()
	a.mu.Unlock()
	a.write(g)
}

// takeGroup removes the first group, which the caller must then write. The caller holds mu.
func (a *Appender) takeGroup() *group {
	g := a.groups[0]
	a.groups = slices.Delete(a.groups, 0, 1)
	a.writing++
	return g
}

func (a *Appender) write(g *group) {
	// This may be a request's goroutine, whose panics are recovered. If the store panics, the group's other
	// callers get errBrokenOff, and do not wait for ever.
	g.err = errBrokenOff
	defer a.finish(g)
	g.receipt, g.err = a.shelf.Append(context.Background(), g.seal())
}

// finish wakes the callers of a group that has been written, and sees to the next group.
func (a *Appender) finish(g *group) {
	*g.data = (*g.data)[:0]
	groupBuffers.Put(g.data)

	a.mu.Lock()
	a.pendingWeight -= g.weight
	if g.err == nil {
		// Two writes can end in either order. If this is too much, admit asks the shelf before it refuses anything.
		a.storedWeight = max(a.storedWeight, g.receipt.Tail.Bytes)
	}
	close(g.written)
	a.writing--
	for work := a.nextWork(); work != nil; work = a.nextWork() {
		go work() // This goroutine ends when it has written one group.
	}
	a.mu.Unlock()

	if len(g.callbacks) > 0 {
		go g.callBack() // This goroutine may be a caller of Append, which has an answer to send.
	}
}

func (g *group) callBack() {
	for _, c := range g.callbacks {
		c.done(g.receipt.Displaced[c.origin], g.err)
	}
}

// add puts a message into the group's last draft, or into a new draft.
func (g *group) add(m *Message) {
	keyed := m.Kind == Ticket && len(m.Key) > 0
	last := len(g.starts) - 1
	// A ticket that has a key gets a draft to itself.
	if keyed || !g.lastDraftHasRoom() {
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

func (g *group) lastDraftHasRoom() bool {
	last := len(g.starts) - 1
	if last < 0 || g.batch.Drafts[last].Key != "" {
		return false
	}
	return len(*g.data)-g.starts[last] < maxPage
}

// seal points the drafts at their bytes, and returns the batch. That cannot be done earlier, since data moves as it grows.
func (g *group) seal() *Batch {
	end := len(*g.data)
	for i, start := range slices.Backward(g.starts) {
		g.batch.Drafts[i].Data = (*g.data)[start:end]
		end = start
	}
	return &g.batch
}
