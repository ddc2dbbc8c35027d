package h2

import "time"

// A client pings a server that has gone silent while streams are open. A gRPC server hangs up on a client that pings too
// much: by default, after each frame of a message that it sends, it takes three pings, and from then on one in five minutes.
// So a client has two quick pings. It uses the first on any silence, and keeps the second for a silence that follows a request.
const (
	quickPings   = 2
	slowPingGap  = 5*time.Minute + 10*time.Second
	tick         = time.Second
	ticksToPing  = 5
	ticksToDoubt = 2  // from a ping until new streams avoid the connection
	ticksToClose = 20 // from a ping until the connection counts as dead; gRPC's clients wait as long
	// ticksToRetire is how long a connection is kept without streams.
	ticksToRetire = 60
)

// keepalive is a client's view of its server's silence. It counts the reader's time-outs and does not read the clock,
// so a pause of this process does not count against the server.
type keepalive struct {
	// ticks counts the time-outs since the server was heard or the state changed.
	ticks int
	state silence
	// suspect says that the connection may be dead.
	suspect bool

	// pings counts the pings since the server last sent part of a message.
	pings    int
	lastPing time.Time
}

// A silence says what has happened since the server was last heard.
type silence int

const (
	unasked silence = iota
	asked           // part of a request has been sent
	pinged
)

func (k *keepalive) enter(state silence) { k.state, k.ticks = state, 0 }

func (k *keepalive) sawMessage() { k.pings = 0 }

// markAsked notes that part of a message has been sent. The caller holds mu.
func (c *Conn) markAsked() {
	if c.isClient() && c.client.keepalive.state == unasked {
		c.client.keepalive.enter(asked)
	}
}

// mayPing reports whether the server will tolerate a ping, and it is worth one.
func (k *keepalive) mayPing(now time.Time) bool {
	return k.pings == 0 || k.pings < quickPings && k.state == asked || now.Sub(k.lastPing) > slowPingGap
}

// checkServer follows each of the reader's waits for input, which has brought bytes or has run out after one tick.
func (c *Conn) checkServer(heard bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := &c.client.keepalive
	if heard {
		k.enter(unasked)
		k.suspect = false
		return nil
	}

	k.ticks++
	switch {
	case k.state == pinged && k.ticks >= ticksToClose:
		return ErrSilent
	case k.state == pinged:
		k.suspect = k.suspect || k.ticks >= ticksToDoubt
	case k.ticks < ticksToPing:
	case len(c.streams) == 0:
		// Servers take a ping without streams amiss. If the last requests were given up unanswered, a new connection is safer.
		if k.state == asked || k.ticks >= ticksToRetire {
			c.goAway()
		}
	case k.mayPing(c.now):
		_ = c.framer.WritePing(false, [8]byte{})
		k.enter(pinged)
		k.lastPing = c.now
		k.pings++
	case k.state == asked:
		k.suspect = true // there is no way to find out
	}
	return nil
}
