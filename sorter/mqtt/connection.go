package mqtt

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// A connection is a device's connection, with its own connection to the broker. One goroutine reads each of the two.
//
// The device's side may end long before the broker's. After a clean DISCONNECT, the broker's side stays open until the last held
// message has left, or until the client's next connection takes those messages over.
type connection struct {
	server *Server
	origin pump.Origin
	// connect, link and session are set once the CONNECT has been read. The link is nil if the sender has none.
	connect connect
	link    *link.Stream
	session *session

	device deviceWriter
	broker brokerWriter
	// releasing keeps the proxy's own PUBRELs in order, since a broker may deliver in the order of those.
	releasing sync.Mutex

	// answered is closed when the broker has accepted the CONNECT. By then connack and epoch are set.
	answered chan struct{}
	connack  connack
	epoch    uint64
	// signingIn is set from when the session knows of the CONNECT until it knows the answer. The session's lock guards it.
	signingIn bool

	// ended is closed when nothing more is to be taken from the device. By then cause is set.
	ended   chan struct{}
	endOnce sync.Once
	cause   error
	// joined is set once session is, for the goroutines that may end the connection before then.
	joined atomic.Bool
}

// A dialer connects to the broker. The function release gives the connection's file back to the budget.
type dialer func() (broker Transport, release func(), err error)

func (s *Server) newConnection(device Transport, origin pump.Origin) *connection {
	c := &connection{server: s, origin: origin, answered: make(chan struct{}), ended: make(chan struct{})}
	c.device.transport, c.device.out = device, device
	c.broker.init(s.relay.UpstreamTimeout)
	return c
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// run serves the connection to its end.
func (c *connection) run(dial dialer) {
	c.server.track(c)
	defer c.server.untrack(c)
	start, err := c.readConnect()
	if err != nil {
		c.end(err)
		c.sayFarewell()
		return
	}

	c.origin.Sender, c.link = c.server.relay.OpenLink([]byte(c.connect.id))
	if c.link != nil {
		defer c.link.Close()
		c.device.crossOver(&c.link.Down)
	}
	broker, release, err := dial()
	if err != nil {
		c.server.warnOfBroker(err)
		c.end(errUnreachable)
		c.sayFarewell()
		return
	}
	defer release()
	c.broker.open(broker)

	c.session = c.server.sessions.join(c.connect.client)
	defer c.server.sessions.leave(c.session)
	c.broker.forgotten = c.session.markAnswered
	c.joined.Store(true)
	var reading sync.WaitGroup
	reading.Go(c.readBroker)
	c.readDevice(start)
	c.finish()
	reading.Wait()
	c.session.detach(c)
}

// readConnect reads the CONNECT, and returns it with the bytes that have come behind it.
func (c *connection) readConnect() (start []byte, err error) {
	r := c.server.relay
	packets := splitter{pump: r.Pump, maxBody: maxConnect, limit: "the most for a CONNECT"}
	defer packets.take()
	for deadline := time.Now().Add(r.ReadTimeout); time.Now().Before(deadline); {
		data, err := c.device.transport.Receive()
		if wire.IsTimeout(err) {
			break
		}
		if len(data) == 0 && err != nil {
			return nil, err
		}
		if !packets.inPacket() && len(data) > 0 && typeOf(data) != typeConnect {
			return nil, protocolError("the first packet is not an MQTT CONNECT")
		}
		packet, rest, err := packets.next(data)
		if err != nil {
			return nil, err
		}
		if packet.whole {
			c.connect, err = readConnect(packet.data)
			return append(bytes.Clone(packet.data), rest...), err
		}
	}
	return nil, errStalled
}

// readDevice gives start, and then all that the device sends, to a deviceReader, until the connection has ended.
func (c *connection) readDevice(start []byte) {
	reader := c.newDeviceReader()
	defer reader.packets.take()
	var uplink *link.Transfer
	if c.link != nil {
		uplink = &c.link.Up
	}
	c.end(link.WriteOver(uplink, reader, func(w io.Writer) error {
		data, err := start, error(nil)
		for start = nil; ; data, err = c.device.transport.Receive() {
			if _, err := w.Write(data); err != nil {
				return err
			}
			switch {
			case err == nil:
			case !wire.IsTimeout(err):
				return err
			case reader.inPacket.Load() && (uplink == nil || uplink.Backlog() == 0):
				return errStalled
			}
		}
	}))
}

// end stops taking packets from the device, and reports whether this is the first cause for that. It does not block.
func (c *connection) end(cause error) (first bool) {
	c.endOnce.Do(func() {
		first, c.cause = true, cause
		close(c.ended)
	})
	if first && !c.leftCleanly() && c.joined.Load() {
		c.session.broke(c)
	}
	return first
}

// interrupt is end for any other goroutine than the one that reads the device, which it wakes by closing the device.
func (c *connection) interrupt(cause error) {
	if !c.end(cause) {
		return
	}
	if plain, ok := c.device.transport.(socket); ok && errors.Is(cause, errReset) {
		go plain.Reset()
		return
	}
	go func() {
		if c.joined.Load() && !errors.Is(cause, errReset) {
			c.sayFarewell()
			_ = c.device.transport.Close() // the device may have gone
		}
		c.device.transport.Abort()
	}()
}

// abort closes both sides at once.
func (c *connection) abort() {
	c.device.transport.Abort()
	c.broker.abort()
}

// leftCleanly reports whether the device has sent a DISCONNECT.
func (c *connection) leftCleanly() bool {
	return isClosed(c.ended) && errors.Is(c.cause, errDisconnected)
}

// sayFarewell writes the last bytes to the device. If the connection has ended with a fault, they tell of that.
func (c *connection) sayFarewell() {
	var last []byte
	if f, ok := errors.AsType[fault](c.cause); ok && isClosed(c.answered) {
		last = f.disconnect(&c.connect)
	} else if ok {
		last = f.refusal(&c.connect)
	}
	if c.device.close(last, c.server.relay.ReadTimeout) && blamesDevice(c.cause) {
		c.server.warnOfDevice(c.connect.id, c.cause)
	}
}

// blamesDevice reports whether a cause is the device's breach of the protocol or of a limit.
func blamesDevice(cause error) bool {
	if f, ok := errors.AsType[fault](cause); ok {
		return f.code != codeUnavailable && f.code != codeShuttingDown && f.code != codeTakenOver
	}
	_, ok := errors.AsType[websocket.Fault](cause)
	return ok
}

// finish follows the end of the device's side. It sees to it that the broker's side ends too, now or later.
func (c *connection) finish() {
	if c.leftCleanly() {
		c.device.mute()
		_ = c.device.transport.Close() // the device may have closed first
		return
	}
	// The messages that have been released count as delivered, so they go out before the connection is closed. That is done
	// with no DISCONNECT, so that the broker publishes the device's will.
	c.session.broke(c)
	if !c.connect.persistent { // a persistent client completes its exchanges when it comes back
		c.standIn()
	}
	c.sayFarewell()
	if isClosed(c.answered) {
		c.session.stream.Settle()
		c.broker.awaitAnswers()
	}
	c.broker.close()
}
