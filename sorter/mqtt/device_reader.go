package mqtt

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/sorter/passed"
	"github.com/simdc/deviceflow/sorter/pump"
)

// maxPongInterval bounds the time between the answers to pings that cannot be read. Clients wait ten seconds or more for one.
const maxPongInterval = 5 * time.Second

// A deviceReader sorts the packets that a device sends. It is an [io.Writer], so that a link can lie before it.
type deviceReader struct {
	*connection
	packets splitter
	// inPacket says that the reader waits for the rest of a packet.
	inPacket atomic.Bool
	matcher  *pump.Matcher // made for the first publish
	aliases  aliases
	// sawConnect says that the first packet has been passed on, and accepted that the broker has answered it with yes.
	sawConnect, accepted bool

	// out has the packets that need not wait. They are written before any packet is queued, and when the input runs dry.
	out batch
	// toBroker is the broker's method write, bound once.
	toBroker func([]byte) error

	// topic is that of the last publish, and has been checked. Passed counts those since its last change that no flow took.
	topic                    []byte
	passedCount, passedBytes int64
	// topicIsWanted says that a flow has been found to fit the topic, and so to look at each payload.
	topicIsWanted bool
	// nextPong is when a device that is not being read next gets a PINGRESP.
	nextPong time.Time
}

func (c *connection) newDeviceReader() *deviceReader {
	r := &deviceReader{connection: c, toBroker: c.broker.write}
	r.packets = splitter{pump: c.server.relay.Pump, maxBody: maxConnect, limit: "the most before a CONNACK"}
	return r
}

// Write takes the device's next bytes. It blocks while the queue is full. An error means that the connection has ended.
func (r *deviceReader) Write(data []byte) (int, error) {
	if isClosed(r.ended) {
		return 0, r.cause
	}
	if len(data) == 0 {
		return 0, nil
	}
	r.inPacket.Store(false)
	err := r.sortAll(data)
	r.countPassed()
	if r.out.buffer == nil {
		r.broker.pinger.heard()
	}
	if failure := r.out.flush(r.toBroker); err == nil {
		err = failure
	}
	r.inPacket.Store(r.packets.inPacket())
	if err != nil {
		r.stop(err)
		return 0, err
	}
	return len(data), nil
}

// stop ends the connection. Behind a link, the reader does not run on the goroutine that reads the socket.
func (r *deviceReader) stop(cause error) {
	if r.link == nil {
		r.end(cause)
	} else {
		r.interrupt(cause)
	}
}

func (r *deviceReader) sortAll(data []byte) (err error) {
	for len(data) > 0 {
		if r.sawConnect && !r.accepted && !r.packets.inPacket() && typeOf(data) != typeAuth {
			if err := r.awaitAcceptance(); err != nil {
				return err
			}
		}
		var packet piece
		if packet, data, err = r.packets.next(data); err != nil || !packet.whole {
			return err
		}
		if typeOf(packet.data) == typePublish {
			if err = r.sortPublish(packet); err == nil {
				data, err = r.passRepeats(data)
			}
		} else {
			err = r.sortControl(packet.data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// passRepeats follows a publish. If no flow wants its topic, it passes on the next publishes to that topic all together,
// which is several times faster. It returns the rest of data.
func (r *deviceReader) passRepeats(data []byte) (rest []byte, err error) {
	if r.passedCount == 0 || r.topicIsWanted || !r.session.stream.Idle() {
		return data, nil
	}
	count, size, payloads := repeats(data, r.topic, r.connect.version, r.packets.maxBody)
	if count == 0 {
		return data, nil
	}
	if r.topicIsWanted = r.server.relay.Pump.MayTake(r.topic); r.topicIsWanted {
		return data, nil
	}
	r.passedCount += int64(count)
	r.passedBytes += int64(payloads)
	return data[size:], r.out.add(data[:size], r.toBroker)
}

// awaitAcceptance waits for the broker's yes, so that no flow counts the publishes of a client that cannot sign in.
func (r *deviceReader) awaitAcceptance() error {
	if err := r.out.flush(r.toBroker); err != nil {
		return err
	}
	select {
	case <-r.answered:
		r.accepted = true
		r.packets.maxBody, r.packets.limit = int(min(r.server.relay.MaxBody, maxBody)), "limits.body"
		return nil
	case <-r.ended:
		return r.cause
	}
}

// sortControl deals with any packet but a PUBLISH. Most overtake the queue.
func (r *deviceReader) sortControl(packet []byte) error {
	t := typeOf(packet)
	switch {
	case packet[0] != t.firstByte() && r.connect.version > 3, t == 0, t == typeAuth && r.connect.version != version5:
		return malformed(fmt.Sprintf("no packet begins with %#02x", packet[0]))
	case t == typeConnect && !r.sawConnect:
		r.sawConnect = true
		r.session.beginSignIn(r.connection)
	case t == typeConnect, t == typeConnack, t == typeSuback, t == typeUnsuback, t == typePingresp:
		return protocolError(fmt.Sprintf("a client that is connected may not send a packet of type %d", t))
	case t == typeDisconnect:
		return r.disconnect(packet)
	case t == typePubrel:
		id, _, err := readAcknowledgement(packet)
		if err != nil {
			return err
		}
		if r.session.claimRelease(id) {
			r.device.inject(acknowledgement(typePubcomp, id))
			return nil
		}
		r.session.cancelRepeat(id, r.connection)
		r.broker.advance(typePubrel, id, true)
	}
	return r.out.add(packet, r.toBroker)
}

// disconnect puts the DISCONNECT behind the device's messages, and keeps the connection to the broker alive until then.
func (r *deviceReader) disconnect(packet []byte) error {
	if err := r.out.flush(r.toBroker); err != nil {
		return err
	}
	r.standIn()
	r.broker.pinger.persist()
	r.session.keepFarewell(r.connection, bytes.Clone(packet))
	r.stop(errDisconnected)
	r.session.stream.Pass(&message{action: signOff, from: r.connection}, 0)
	return errDisconnected
}

func (r *deviceReader) sortPublish(packet piece) (err error) {
	var p publish
	if err := p.read(packet.data, r.connect.version); err != nil {
		return err
	}
	lacksTopic := len(p.topic) == 0
	var alias *aliasedTopic
	if p.alias.present() {
		if alias, err = r.aliases.resolve(&p, r.connack.maxAlias); err != nil {
			return err
		}
	}
	if err := r.noteTopic(p.topic); err != nil {
		return err
	}

	isResend := p.isResend() && r.session.knows(&p)
	var taken pump.Taken
	if !isResend {
		if taken, err = r.match(&p); err != nil {
			return err
		}
	}
	direct := !isResend && taken.Route == nil && r.session.stream.Idle()
	if lacksTopic && (!direct || !alias.told) {
		packet = piece{data: p.encode(r.connect.version), owned: true}
	}
	if alias != nil {
		alias.told = direct
	}
	if direct {
		return r.out.add(packet.data, r.toBroker)
	}

	if err := r.out.flush(r.toBroker); err != nil {
		return err
	}
	if !packet.owned {
		packet.data = bytes.Clone(packet.data)
	}
	m := r.newMessage(&p, packet.data)
	if p.isResend() && taken.Route == nil { // its first copy may have passed without the session's knowledge
		m.action = repeat
	}
	if isResend {
		r.session.resend(m)
	} else {
		r.session.queue(m, taken)
	}
	return r.awaitRoom()
}

// match finds the flow of a new publish, or counts it as passed.
func (r *deviceReader) match(p *publish) (pump.Taken, error) {
	if p.qos() == 2 {
		r.session.claimRelease(p.id) // the device has finished with any earlier publish that had this id
	}
	if r.matcher == nil {
		r.matcher = r.server.relay.Pump.NewMatcher(r.origin)
	}
	taken, err := r.matcher.Match(p.topic, p.payload)
	if err != nil {
		return taken, fault{codeOurLimit, err.Error()}
	}
	if taken.Route == nil {
		r.passedCount++
		r.passedBytes += int64(len(p.payload))
	}
	return taken, nil
}

// noteTopic checks a topic, unless the last publish had it too.
func (r *deviceReader) noteTopic(topic []byte) error {
	if len(topic) > 0 && bytes.Equal(topic, r.topic) {
		return nil
	}
	r.countPassed()
	r.topic, r.topicIsWanted = append(r.topic[:0], topic...), false
	return checkTopic(topic)
}

func (r *deviceReader) countPassed() {
	if r.passedCount > 0 {
		r.server.relay.CountPassed(passed.Publish, r.topic, r.passedCount).Add(r.passedBytes)
		r.passedCount, r.passedBytes = 0, 0
	}
}

// awaitRoom waits while the queue is full. The device's pings lie unread meanwhile, so it gets answers to them in any case.
func (r *deviceReader) awaitRoom() error {
	if !r.session.stream.Full() {
		return nil
	}
	interval := min(r.connack.keepAlive/2, maxPongInterval)
	if time.Since(r.nextPong) > interval {
		r.nextPong = time.Now().Add(interval)
	}
	for {
		room := r.session.awaitRoom()
		if !r.session.stream.Full() {
			return nil
		}
		var pongDue <-chan time.Time
		if interval > 0 {
			pongDue = time.After(time.Until(r.nextPong))
		}
		select {
		case <-room:
		case <-pongDue:
			r.nextPong = time.Now().Add(interval)
			r.device.inject(pingresp)
			r.broker.pinger.heard()
		case <-r.ended:
			return r.cause
		}
	}
}
