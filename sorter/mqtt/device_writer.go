package mqtt

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
)

// maxDeferred bounds the bytes of the proxy's own packets that wait for the end of one from the broker. It has room for an
// acknowledgement of each packet id.
const maxDeferred = 512 << 10

// A deviceWriter writes the broker's packets to the device, and the proxy's own between them.
//
// A write that fails does not end the connection, because a device that has closed may have sent publishes and a DISCONNECT
// that are still to be read.
type deviceWriter struct {
	transport Transport
	// muted makes the writer discard all that it is given.
	muted atomic.Bool

	mu sync.Mutex
	// out is transport, or else overLink.
	out      io.Writer
	overLink *link.Writer
	// inPacket says that a part of a packet has been written. The proxy's own packets wait in deferred meanwhile.
	inPacket bool
	deferred []byte
	closed   bool
}

// crossOver makes all later bytes cross a link.
func (w *deviceWriter) crossOver(downlink *link.Transfer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.overLink = link.NewWriter(downlink, w.transport)
	w.out = w.overLink
}

// relay writes bytes from the broker. The flag inPacket says that they end inside a packet.
func (w *deviceWriter) relay(data []byte, inPacket bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.write(data)
	w.inPacket = inPacket
	if !inPacket {
		w.write(w.deferred)
		w.deferred = nil
	}
}

// inject writes a packet of the proxy's own.
func (w *deviceWriter) inject(packet []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.inPacket:
		w.write(packet)
	case len(w.deferred) < maxDeferred:
		w.deferred = append(w.deferred, packet...)
	default:
		w.transport.Abort()
	}
}

// write sends data. The caller holds mu.
func (w *deviceWriter) write(data []byte) {
	if len(data) == 0 || w.muted.Load() {
		return
	}
	if _, err := w.out.Write(data); err != nil {
		w.mute()
		if wire.IsTimeout(err) {
			w.transport.Abort()
		}
	}
}

func (w *deviceWriter) mute() { w.muted.Store(true) }

// close writes a last packet, which may be nil, and waits up to patience for all bytes to cross the link. It reports whether
// this is the first call.
func (w *deviceWriter) close(last []byte, patience time.Duration) (first bool) {
	giveUp := time.AfterFunc(patience, w.transport.Abort)
	defer giveUp.Stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return false
	}
	w.closed = true
	if !w.inPacket {
		w.write(last)
	}
	w.mute()
	if w.overLink != nil {
		_ = w.overLink.Close() // the device may have gone
	}
	return true
}
