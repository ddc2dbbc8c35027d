package mqtt

import (
	"errors"
	"fmt"

	"github.com/simdc/deviceflow/internal/wire"
)

// readBroker passes on what the broker sends, until that side ends. It keeps back only the answers to the proxy's own packets.
func (c *connection) readBroker() {
	packets := splitter{pump: c.server.relay.Pump, maxBody: maxBody, limit: "MQTT's own limit", passesPublishes: true}
	defer packets.take()
	var err error
	for err == nil {
		var data []byte
		data, err = c.broker.transport.Receive()
		if wire.IsTimeout(err) && isClosed(c.answered) {
			err = nil
		}
		if len(data) > 0 {
			err = errors.Join(c.relayDown(&packets, data), err)
		}
	}
	c.broker.markGone()

	_, atFault := errors.AsType[fault](err)
	unanswered := !isClosed(c.answered) && !isClosed(c.ended) && !errors.Is(err, errRefused)
	if unanswered {
		const hint = "does it need TLS (mqtts://) or WebSocket (ws://)?"
		c.server.warnOfBroker(fmt.Errorf("it has not answered a CONNECT in MQTT; %s %w", hint, err))
		c.interrupt(errUnreachable)
		return
	}
	if atFault {
		c.server.warnOfBroker(err)
	}
	c.interrupt(errBrokerGone)
}

// errRefused means that the broker has refused the CONNECT, and that the device has been given its answer.
var errRefused = errors.New("the broker has refused the client")

// relayDown writes the packets in data to the device, in as few writes as it can.
func (c *connection) relayDown(packets *splitter, data []byte) error {
	// The bytes of data before rest have been examined. They are written together when a packet must be kept from the device,
	// or is not a part of data.
	rest := data
	writeRun := func(end int) {
		if end > 0 {
			c.device.relay(data[:end], false)
		}
		data = rest
	}
	for len(rest) > 0 {
		start := len(data) - len(rest)
		next, after, err := packets.next(rest)
		inPlace := len(next.data) > 0 && &next.data[0] == &rest[0]
		rest = after
		passes := len(next.data) > 0
		switch {
		case err != nil:
		case next.whole:
			passes, err = c.examine(next.data)
		case !isClosed(c.answered) && passes:
			passes, err = false, protocolError("the first packet is not a CONNACK")
		}

		if !passes || !inPlace || err != nil {
			writeRun(start)
			if passes {
				c.device.relay(next.data, packets.left > 0)
			}
		}
		if err != nil {
			return err
		}
	}
	if len(data) > 0 {
		c.device.relay(data, packets.left > 0)
	}
	return nil
}

// examine acts on a packet from the broker, and reports whether the device is to get it.
func (c *connection) examine(packet []byte) (passes bool, err error) {
	t := typeOf(packet)
	if !isClosed(c.answered) {
		return c.examineAnswer(packet)
	}
	switch t {
	case typePingresp:
		return !c.broker.pinger.claimAnswer(), nil
	case typePuback, typePubrec, typePubcomp:
		id, success, err := readAcknowledgement(packet)
		if err != nil {
			return false, err
		}
		c.releasing.Lock()
		defer c.releasing.Unlock()
		x, release := c.broker.advance(t, id, success)
		if release {
			c.release(x)
		}
		return !x.inherited, nil
	default:
		return true, nil
	}
}

// examineAnswer is examine for a packet that comes before the broker has accepted the CONNECT.
func (c *connection) examineAnswer(packet []byte) (passes bool, err error) {
	if packet[0] == typeAuth.firstByte() {
		return true, nil
	}
	if packet[0] != typeConnack.firstByte() {
		return false, protocolError("the first packet is not a CONNACK")
	}
	if c.connack, err = readConnack(packet, &c.connect); err != nil {
		return false, err
	}
	if !c.connack.accepted {
		return true, errRefused
	}
	// No packet of the proxy's own may reach the device before this one.
	c.device.relay(packet, false)
	c.broker.pinger.start(c.connack.keepAlive)
	c.session.attach(c)
	close(c.answered)
	return false, nil
}

// release sends the PUBREL of a publish in the device's place. The caller holds releasing.
func (c *connection) release(x exchange) {
	_ = c.broker.write(acknowledgement(typePubrel, x.id)) // the broker's reader notices a failure
}

// standIn completes the exchanges of a device that has left, now and from now on.
func (c *connection) standIn() {
	c.releasing.Lock()
	defer c.releasing.Unlock()
	for _, x := range c.broker.standIn() {
		c.release(x)
	}
}
