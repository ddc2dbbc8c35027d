// Package link models the network between each sender and the proxy: a rate in each direction, and a latency.
//
// A link carries no bytes itself. It is told how many bytes wait, and says when they have crossed. Each request opens a
// [Stream] on its sender's link, and the streams that have bytes waiting share the rate equally. An event-driven caller
// uses [Transfer.Send]. A caller that may block uses a [Reader] or a [Writer].
//
// A link is not a token bucket, in which a heartbeat would have to queue behind a long upload.
package link

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Settings describe one link. The zero Settings slow nothing.
type Settings struct {
	// Up and Down are in bytes a second. Zero means no limit.
	Up, Down float64
	// Latency is the time of a round trip. Each direction takes half of it.
	Latency time.Duration
}

// A Sender owns a link. It is a device or, if Device is empty, a connection.
type Sender struct {
	Device     string
	Connection uint64
}

// A Table has the links that are in use. A link that has no open stream has no state, and so takes no memory.
// A Table is safe for concurrent use.
type Table struct {
	// Up and Down count for all the table's links.
	Up, Down Counters

	running context.Context // ends at Stop
	stop    context.CancelFunc

	mu    sync.Mutex
	links map[Sender]*link
}

// Counters sum up the traffic in one direction.
type Counters struct {
	bytes, waited, waiting atomic.Int64
}

// Bytes returns how many bytes have crossed.
func (c *Counters) Bytes() int64 { return c.bytes.Load() }

// Waited returns for how long streams have had bytes on their way, summed over the streams.
func (c *Counters) Waited() time.Duration { return time.Duration(c.waited.Load()) * time.Microsecond }

// Waiting returns how many streams have bytes on their way now.
func (c *Counters) Waiting() int64 { return c.waiting.Load() }

type link struct {
	up, down direction
	streams  int // guarded by Table.mu
}

// NewTable returns a table that has no links.
func NewTable() *Table {
	t := &Table{links: map[Sender]*link{}}
	t.running, t.stop = context.WithCancel(context.Background())
	return t
}

// Len returns how many links are in use.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.links)
}

// Stop makes every call that waits for a link fail, now and from now on.
func (t *Table) Stop() { t.stop() }

// A Stream is one request's use of a link.
type Stream struct {
	Up, Down Transfer

	table  *Table
	sender Sender
	link   *link
	cancel context.CancelFunc
	closed sync.Once
}

// Open starts a stream on the sender's link. The settings apply only if the link is not in use already. Close the stream.
func (t *Table) Open(sender Sender, settings Settings) *Stream {
	t.mu.Lock()
	l := t.links[sender]
	if l == nil {
		l = new(link)
		l.up.init(settings.Up, settings.Latency/2, &t.Up)
		l.down.init(settings.Down, settings.Latency/2, &t.Down)
		t.links[sender] = l
	}
	l.streams++
	t.mu.Unlock()

	open, cancel := context.WithCancel(t.running)
	s := &Stream{table: t, sender: sender, link: l, cancel: cancel}
	s.Up.init(open, &l.up)
	s.Down.init(open, &l.down)
	return s
}

// Close discards the bytes that are on their way, and makes the calls that wait for them fail. A callback that is already
// due may still run. Close may be called more than once, from any goroutine.
func (s *Stream) Close() {
	s.closed.Do(func() {
		s.cancel()
		s.link.up.remove(&s.Up)
		s.link.down.remove(&s.Down)

		s.table.mu.Lock()
		defer s.table.mu.Unlock()
		s.link.streams--
		if s.link.streams == 0 {
			delete(s.table.links, s.sender)
		}
	})
}
