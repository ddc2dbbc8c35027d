package http2

import (
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/link"
)

// A crossing carries one direction of a stream over its sender's link. The bytes stay unconsumed meanwhile, so all but a
// window of them wait at whoever sends them. Its methods are called under the stream's lock.
type crossing struct {
	transfer *link.Transfer
	watcher  h2.Watcher

	// These fields say what has been put on the link. Of the body, onLink counts only what is not yet in out.
	sentHead, sentEnd bool
	onLink            int

	// The link sets these fields as the parts arrive. Of the body, arrived counts only what is not yet in out.
	headArrived, endArrived atomic.Bool
	arrived                 atomic.Int64

	// out is the message as it has come off the link.
	out h2.Message
}

// newCrossing returns a crossing that wakes w whenever a part has arrived.
func newCrossing(t *link.Transfer, w h2.Watcher) *crossing { return &crossing{transfer: t, watcher: w} }

// window returns how many bytes the sender must be able to have unconsumed, if the link is to be kept busy. It is more than
// the link holds, because credit comes in steps.
func (x *crossing) window() int { return 2 * int(x.transfer.Window()) }

// full reports whether the link has as much on its way as it takes to keep it busy.
func (x *crossing) full() bool { return x.transfer.Backlog() >= x.transfer.Window() }

// carry puts on the link what is new in m, and moves what has arrived from m to the message that it returns.
func (x *crossing) carry(m *h2.Message) *h2.Message {
	x.send(m)

	// The parts arrive in order, so they are looked at in the opposite order.
	endArrived := x.endArrived.Load()
	n := int(x.arrived.Swap(0))
	if x.headArrived.Load() && (endArrived || !isWholeHead(m)) {
		x.out.Head = m.Head
	}
	x.out.Body.Move(&m.Body, n)
	x.onLink -= n
	if endArrived {
		x.out.Trailer, x.out.Ended = m.Trailer, true
	}
	return &x.out
}

// isWholeHead reports whether nothing follows the head of m. A gRPC client reads a status there only if both come together.
func isWholeHead(m *h2.Message) bool { return m.Ended && m.Body.Len() == 0 && m.Trailer == nil }

func (x *crossing) send(m *h2.Message) {
	if m.Head != nil && !x.sentHead {
		x.sendHead(m.Head.Size())
	}
	for x.onLink < m.Body.Len() {
		n := min(m.Body.Len()-x.onLink, x.transfer.PieceSize())
		x.onLink += n
		x.put(int64(n), func() { x.arrived.Add(int64(n)) })
	}
	if m.Ended && !x.sentEnd {
		x.sentEnd = true
		x.put(m.Trailer.Size(), func() { x.endArrived.Store(true) })
	}
}

func (x *crossing) sendHead(size int64) {
	x.sentHead = true
	x.put(size, func() { x.headArrived.Store(true) })
}

// skipSent is for a request. The relay has put its head on the link, and all that it has read. If it has read the whole
// body, that has arrived too.
func (x *crossing) skipSent(whole bool) {
	if x.transfer.Backlog() > 0 {
		x.sendHead(0)
		return
	}
	x.sentHead, x.sentEnd = true, whole
	x.headArrived.Store(true)
	x.endArrived.Store(whole)
}

func (x *crossing) put(size int64, note func()) {
	x.transfer.Send(size, func() {
		note()
		x.watcher.Wake()
	})
}

// release frees the crossing's buffer. The crossing may be nil.
func (x *crossing) release() {
	if x != nil {
		x.out.Body.Release()
	}
}
