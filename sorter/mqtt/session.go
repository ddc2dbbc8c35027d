package mqtt

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/sorter/pump"
)

// A session has the queue of one client, and what must be remembered of its messages from one connection to the next.
type session struct {
	client client
	stream *pump.Stream[*message]
	// epoch rises whenever the client's connection breaks. A message from an earlier epoch is abandoned at its verdict, unless
	// the device has sent it again by then.
	epoch atomic.Uint64
	// keepsPlaces says that the queue may have such messages, and that the device is connected again.
	keepsPlaces atomic.Bool

	// sending is held while the queue's messages are written, so that their connection is not signed off meanwhile.
	sending sync.Mutex

	mu sync.Mutex
	// current is the connection on which messages leave, or nil. Its DISCONNECT is in farewell if that waits in the queue.
	current  *connection
	farewell []byte
	// signingIn counts the connections whose CONNECT has yet to be answered.
	signingIn int
	// signingOff says that a connection which is no longer current has yet to finish with the broker.
	signingOff bool
	// settled tells of the end of each sign-in and sign-off.
	settled sync.Cond
	// room is closed when the queue has room again. It is nil if nobody waits for that.
	room chan struct{}
	resends

	// The lock of the sessions guards these fields.
	users   int
	retired retirement
}

// A client that connects again at once may have sent a DISCONNECT that is yet to be read. So its new connection waits a little
// for the last one to end, and longer if there are signs that it will.
const (
	minFarewellWait = 250 * time.Millisecond
	maxFarewellWait = 5 * time.Second
)

// beginSignIn is called before a CONNECT is passed on. The broker will close the client's last connection, and might publish its
// will. So if that connection is open only for the sake of held messages, it is signed off first. A stranger who knows only the
// client's name cannot bring that about.
func (s *session) beginSignIn(c *connection) {
	s.mu.Lock()
	s.signingIn++
	c.signingIn = true
	for s.signingOff { // The broker would discard what it has yet to read of that connection.
		s.settled.Wait()
	}
	last := s.current
	s.mu.Unlock()
	if last == nil || last.connect.credentials != c.connect.credentials {
		return
	}
	last.awaitEnd()
	if isClosed(last.ended) {
		last.broker.awaitAnswers() // they decide what is done with a resend
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	s.signOff(last)
}

// awaitEnd gives the device's last packets time to be read, and to cross its link.
func (c *connection) awaitEnd() {
	for deadline := time.Now().Add(maxFarewellWait); time.Now().Before(deadline); {
		select {
		case <-c.ended:
			return
		case <-time.After(minFarewellWait):
			plain, isPlain := c.device.transport.(socket)
			hasClosed := isPlain && plain.InputEnded()
			if !hasClosed && (c.link == nil || c.link.Up.Backlog() == 0) {
				return
			}
		}
	}
}

// signOff sends a connection's DISCONNECT, if that is still waiting. The caller holds sending.
func (s *session) signOff(c *connection) {
	s.mu.Lock()
	farewell := s.farewell
	waiting := s.current == c && farewell != nil
	if waiting {
		s.current, s.farewell, s.signingOff = nil, nil, true
	}
	s.mu.Unlock()
	if !waiting {
		return
	}
	c.broker.signOff(farewell)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.signingOff = false
	s.settled.Broadcast()
}

// attach makes a connection that the broker has accepted the one on which messages leave.
func (s *session) attach(c *connection) {
	s.mu.Lock()
	last, leftCleanly := s.current, s.farewell != nil
	if last != nil && !leftCleanly {
		s.epoch.Add(1)
	}
	s.current, s.farewell = c, nil
	c.epoch = s.epoch.Load()
	s.endSignIn(c)
	if c.connect.cleanStart {
		s.madeUp = nil
	}
	s.mu.Unlock()

	s.keepsPlaces.Store(!c.connect.cleanStart)
	s.abandonStale(c.connect.cleanStart)
	if last != nil {
		last.interrupt(errTakenOver)
		last.broker.abort()
	}
}

// endSignIn undoes beginSignIn, if it has been called. The caller holds mu.
func (s *session) endSignIn(c *connection) {
	if c.signingIn {
		c.signingIn = false
		s.signingIn--
		s.settled.Broadcast()
	}
}

// keepFarewell keeps a device's DISCONNECT for signOff.
func (s *session) keepFarewell(c *connection, packet []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == c {
		s.farewell = packet
	}
}

// broke gives up the held messages, since a connection has ended with no DISCONNECT. Those that the device will send again keep
// their places.
func (s *session) broke(c *connection) {
	s.mu.Lock()
	s.endSignIn(c)
	if s.current == c && s.epoch.Load() == c.epoch || s.current == nil && s.signingIn == 0 {
		s.epoch.Add(1)
	}
	s.mu.Unlock()
	s.abandonStale(false)
}

// detach forgets a connection whose two sides have ended. If the client has no other, no held message can be delivered.
func (s *session) detach(c *connection) {
	s.mu.Lock()
	s.endSignIn(c)
	if s.current == c {
		s.current, s.farewell = nil, nil
	}
	if s.current == nil && s.signingIn == 0 {
		s.epoch.Add(1)
	}
	s.mu.Unlock()
	s.abandonStale(false)
}

// abandonStale abandons the held messages of earlier epochs: all of them, or those that will not be sent again.
func (s *session) abandonStale(all bool) {
	s.stream.Abandon(func(m *message) bool { return (all || !m.resumable) && !s.Present(m) })
}

// carrier returns the connection on which messages leave, or nil. While there is none, it waits for any that is signing in.
func (s *session) carrier() *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.current == nil && s.signingIn > 0 {
		s.settled.Wait()
	}
	return s.current
}

// awaitRoom returns a channel that is closed at the next call of Resume.
func (s *session) awaitRoom() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room == nil {
		s.room = make(chan struct{})
	}
	return s.room
}

// Resume implements [pump.Sink].
func (s *session) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room != nil {
		close(s.room)
		s.room = nil
	}
}
