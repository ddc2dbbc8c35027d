package mqtt

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// closeWait is how long a broker gets to close the connection after the last packet. If the proxy closed first, over
// unread bytes, the reset could wipe out packets that the broker has yet to read.
const closeWait = 5 * time.Second

// A brokerWriter writes to the broker, and follows the exchanges of the publishes that have been through the queue.
// Once the device has left, it takes the device's part in those.
type brokerWriter struct {
	// timeout bounds each wait for the broker's answers.
	timeout time.Duration
	// forgotten is told of each publish that the broker has forgotten, or is about to, so that it would take a resend for a new
	// one. Some clients send a publish again even if they have missed only its PUBCOMP. It is called with mu held.
	forgotten func(id uint16, digest uint32)

	// writing orders the writes.
	writing sync.Mutex
	pinger  pinger

	mu sync.Mutex
	// transport is nil until open, and does not change afterwards.
	transport Transport
	// exchanges has, by packet id, the exchanges that are not over. Their number is also in unfinished.
	exchanges  map[uint16]exchange
	unfinished atomic.Int32
	begun      uint64
	// standsIn says that the device has left, and that its exchanges are to be completed for it.
	standsIn bool
	gone     bool
	changed  sync.Cond
}

// An exchange is the way of one publish at QoS 1 or 2.
type exchange struct {
	id     uint16
	digest uint32
	// number is the exchange's place among those of its connection.
	number uint64
	// awaits is the packet that comes next. PUBREL is the device's to send, and the others are the broker's.
	awaits packetType
	// inherited says that the publish came on an earlier connection, so the device must not see the answers.
	inherited bool
}

func (w *brokerWriter) init(timeout time.Duration) {
	w.timeout = timeout
	w.changed.L = &w.mu
	w.pinger.broker = w
}

func (w *brokerWriter) open(transport Transport) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.transport = transport
}

// write sends whole packets. A failure also ends the reading of the broker, and so the connection.
func (w *brokerWriter) write(packets []byte) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.pinger.wrote()
	if _, err := w.transport.Write(packets); err != nil {
		w.transport.Abort()
		return errBrokerGone
	}
	return nil
}

// expect notes a publish that is about to be written.
func (w *brokerWriter) expect(m *message, inherited bool) {
	x := exchange{id: m.id, digest: m.digest, awaits: typePuback, inherited: inherited}
	if m.qos == 2 {
		x.awaits = typePubrec
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exchanges == nil {
		w.exchanges = map[uint16]exchange{}
	}
	w.begun++
	x.number = w.begun
	w.exchanges[m.id] = x
	w.unfinished.Store(int32(len(w.exchanges)))
}

// advance moves an exchange on by an acknowledgement from either side. It returns the exchange, which is zero if there is
// none, and whether the caller must now send the PUBREL in the device's place.
func (w *brokerWriter) advance(t packetType, id uint16, success bool) (x exchange, release bool) {
	if w.unfinished.Load() == 0 {
		return exchange{}, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	x = w.exchanges[id]
	if x.awaits != t {
		return exchange{}, false
	}
	defer w.changed.Broadcast()
	switch {
	case t == typePubrel:
		x.awaits = typePubcomp
	case t != typePubrec || !success:
		delete(w.exchanges, id)
		w.unfinished.Store(int32(len(w.exchanges)))
		// A device that gets a PUBACK may use the id for an equal publish. At QoS 1, a repeat is allowed and a loss is not.
		if success && (t == typePubcomp || x.inherited || w.standsIn) {
			w.forgotten(id, x.digest)
		}
		return x, false
	case x.inherited || w.standsIn:
		w.forgotten(id, x.digest)
		x.awaits, release = typePubcomp, true
	default:
		x.awaits = typePubrel
	}
	w.exchanges[id] = x
	return x, release
}

// standIn makes the writer complete the device's exchanges from now on. It returns those for which the caller must now
// send the PUBREL, in order.
func (w *brokerWriter) standIn() (unreleased []exchange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.standsIn = true
	for id, x := range w.exchanges {
		if x.awaits == typePubrel {
			x.awaits = typePubcomp
			w.exchanges[id] = x
			w.forgotten(id, x.digest)
			unreleased = append(unreleased, x)
		}
	}
	slices.SortFunc(unreleased, func(a, b exchange) int { return cmp.Compare(a.number, b.number) })
	return unreleased
}

// awaitEnd waits until the exchange with this packet id is over.
func (w *brokerWriter) awaitEnd(id uint16) error {
	return w.await(func() bool { return w.exchanges[id].awaits == 0 })
}

// awaitAnswers waits until no exchange needs a packet from the broker, or the broker has gone.
func (w *brokerWriter) awaitAnswers() {
	_ = w.await(func() bool { // if the broker has gone, there is nothing to wait for
		for _, x := range w.exchanges {
			if x.awaits != typePubrel {
				return false
			}
		}
		return true
	})
}

// await waits until done, which it calls with mu held. It closes the connection if that takes too long.
func (w *brokerWriter) await(done func() bool) error {
	giveUp := time.AfterFunc(w.timeout, w.abort)
	defer giveUp.Stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	for !done() {
		if w.gone {
			return errBrokerGone
		}
		w.changed.Wait()
	}
	return nil
}

// signOff completes the exchanges, sends the device's DISCONNECT, and waits until the broker has closed the connection.
func (w *brokerWriter) signOff(disconnect []byte) {
	w.awaitAnswers()
	w.pinger.stop()
	if w.write(disconnect) == nil {
		w.awaitClose()
	}
}

// close ends the connection with no DISCONNECT.
func (w *brokerWriter) close() {
	w.pinger.stop()
	if plain, ok := w.transport.(socket); ok {
		plain.CloseWrite()
		w.awaitClose()
	}
	_ = w.transport.Close() // the broker may have closed first
}

func (w *brokerWriter) awaitClose() {
	giveUp := time.AfterFunc(closeWait, w.abort)
	defer giveUp.Stop()
	_ = w.await(func() bool { return w.gone }) // it fails only once the broker has gone
}

// abort closes the connection without blocking. It may be called before open.
func (w *brokerWriter) abort() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.transport != nil {
		w.transport.Abort()
	}
}

// markGone says that nothing more will be read from the broker.
func (w *brokerWriter) markGone() {
	w.pinger.stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.transport.Abort()
	w.gone = true
	w.changed.Broadcast()
}
