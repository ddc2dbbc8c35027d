package mqtt

import (
	"errors"
	"sync/atomic"

	"github.com/simdc/deviceflow/sorter/pump"
)

// An action is what is done with a message when its turn comes.
type action uint8

const (
	// forward sends a publish to the broker.
	forward action = iota + 1
	// acknowledge answers a publish in the broker's place.
	acknowledge
	// repeat is for a resend that no flow holds. It is forwarded, unless the first copy's exchange has got too far by then.
	repeat
	// signOff sends the DISCONNECT of the message's connection.
	signOff
)

// A message is a publish in a session's queue, or the place of a DISCONNECT.
type message struct {
	// action changes only under the session's lock, and only on the stream's goroutine once the message is queued.
	action action
	qos    byte
	// id and digest are zero at QoS 0.
	id     uint16
	digest uint32
	// resumable says that the device will send the message again if its connection breaks.
	resumable bool
	// epoch is that of the connection from.
	epoch atomic.Uint64
	// abandoned says that the message will not be sent, although it may still be in the queue.
	abandoned atomic.Bool

	// A resend replaces the packet, which always has its topic, and the connection that it came on. The session's lock guards
	// the two until the message is dequeued.
	packet []byte
	from   *connection
}

func (c *connection) newMessage(p *publish, packet []byte) *message {
	m := &message{action: forward, qos: p.qos(), id: p.id, packet: packet, from: c}
	if m.id != 0 {
		m.digest, m.resumable = p.digest(), c.connect.persistent
	}
	m.epoch.Store(c.epoch)
	return m
}

// queue adds a new publish to the queue. It is held if a flow has taken it.
func (s *session) queue(m *message, taken pump.Taken) {
	s.closeGaps()
	if m.id != 0 {
		s.mu.Lock()
		s.enqueue(m)
		s.mu.Unlock()
	}
	size := int64(len(m.packet))
	if taken.Route == nil {
		s.stream.Pass(m, size)
	} else {
		s.stream.Hold(taken, m, size)
	}
}

// Present implements [pump.Sink].
func (s *session) Present(m *message) bool {
	if s.isStale(m) {
		m.abandoned.Store(true)
	}
	return !m.abandoned.Load()
}

func (s *session) isStale(m *message) bool { return m.epoch.Load() != s.epoch.Load() }

// errLeftToResend is for a message that could be sent, but might then overtake an abandoned one that the device sends again.
var errLeftToResend = errors.New("the connection has broken, and the device is to send the message again")

// Forward implements [pump.Sink].
func (s *session) Forward(messages []*message) (sent int, err error) {
	s.sending.Lock()
	defer s.sending.Unlock()
	for sent < len(messages) && err == nil {
		n := 1
		switch m := messages[sent]; m.action {
		case signOff:
			s.signOff(m.from)
		case acknowledge:
			s.acknowledge(m)
		case repeat:
			if s.decideRepeat(m) {
				n = 0 // the message has its new action
			}
		default:
			n, err = s.send(messages[sent:])
		}
		sent += n
	}
	return sent, err
}

// send writes the first message, with those behind it that can share its write, and returns how many that were.
func (s *session) send(messages []*message) (sent int, err error) {
	c := s.carrier()
	s.mu.Lock()
	leftToResend := func(m *message) bool { return m.resumable && s.isStale(m) }
	for _, m := range messages {
		if m.action != forward || m.from != c || leftToResend(m) {
			break
		}
		sent++
	}
	for _, m := range messages[:max(sent, 1)] {
		s.dequeue(m, forward)
	}
	s.mu.Unlock()

	switch {
	case c == nil:
		return 0, errBrokerGone
	case sent == 0 && leftToResend(messages[0]):
		return 0, errLeftToResend
	case sent == 0:
		sent, err = 1, c.sendInherited(messages[0])
	default:
		err = c.sendOwn(messages[:sent])
	}
	if err != nil {
		return 0, err
	}
	return sent, nil
}

// sendOwn writes messages that came on this connection.
func (c *connection) sendOwn(messages []*message) error {
	var out batch
	for _, m := range messages {
		if m.id != 0 {
			c.broker.expect(m, false)
		}
		if err := out.add(m.packet, c.broker.write); err != nil {
			return err
		}
	}
	return out.flush(c.broker.write)
}

// sendInherited writes a message that came on an earlier connection of the client, and waits for the end of its exchange. The
// device's own publishes are behind it in the queue, so its packet id clashes with none of theirs, and it takes no room from
// them under the broker's Receive Maximum.
func (c *connection) sendInherited(m *message) error {
	var p publish
	if err := p.read(m.packet, m.from.connect.version); err != nil {
		return err
	}
	p.removeAlias()
	packet := p.encode(c.connect.version)
	if m.id == 0 {
		return c.broker.write(packet)
	}

	if err := c.broker.awaitEnd(m.id); err != nil {
		return err
	}
	c.broker.expect(m, true)
	if err := c.broker.write(packet); err != nil {
		return err
	}
	return c.broker.awaitEnd(m.id)
}

// Discard implements [pump.Sink].
func (s *session) Discard(m *message, route *pump.Route, cause pump.Cause) {
	var next action
	if cause == pump.Dropped || cause == pump.Superseded {
		next = acknowledge
	}
	s.mu.Lock()
	s.dequeue(m, next)
	s.mu.Unlock()

	switch {
	case cause == pump.Dropped && route.Reset:
		m.from.interrupt(errReset)
	case next == acknowledge:
		s.acknowledge(m)
	case cause == pump.Rejected:
		m.from.interrupt(errRejected)
	case m.id != 0:
		// A resend may have come just too late to save the message. The device must not wait for ever.
		m.from.interrupt(errReset)
	}
}

// acknowledge makes the device believe that the broker has a message.
func (s *session) acknowledge(m *message) {
	switch m.qos {
	case 1:
		m.from.device.inject(acknowledgement(typePuback, m.id))
	case 2:
		s.mu.Lock()
		if s.madeUp == nil {
			s.madeUp = map[uint16]bool{}
		}
		s.madeUp[m.id] = true
		s.mu.Unlock()
		m.from.device.inject(acknowledgement(typePubrec, m.id))
	}
}
