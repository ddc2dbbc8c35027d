//go:build linux

package soak

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/simdc/deviceflow/internal/rig/mqttrig"
)

// A publisher is a sender of MQTT. At QoS 1 and 2 its session is persistent, and it sends again what a break has left unacknowledged.
type publisher struct {
	*sender
	conn       *connection
	lastID     uint16
	unfinished []*exchange // in the order of sending
}

// An exchange is the way of one publish.
type exchange struct {
	*message
	id       uint16
	sent     bool
	received bool // the PUBREC has come
}

func (p *publisher) version() int {
	if p.device%3 == 0 {
		return 4 // MQTT 3.1.1
	}
	return 5
}

// converse publishes on one connection. It returns an error if that breaks for no cause that the publisher gave.
func (p *publisher) converse(ctx context.Context, r *replica) (err error) {
	if p.conn, err = r.dial(); err != nil {
		return err
	}
	defer p.conn.Close()
	if err := p.signIn(); err != nil {
		return err
	}
	defer p.noteBreak()
	if err := p.resend(); err != nil {
		if restless(p.device) && !errors.Is(err, os.ErrDeadlineExceeded) {
			return nil // The proxy hangs up on a resend that comes just as its first sending is abandoned.
		}
		return err
	}

	for bursts := p.bursts(); ; bursts-- {
		if err := p.publish(p.nextBurst(ctx)); err != nil {
			return err
		}
		if p.hangsUp() {
			p.conn.hangUp()
			return nil
		}
		last := bursts == 1 || ctx.Err() != nil
		if last && !restless(p.device) && oneIn(2) {
			return p.leave() // The proxy must complete the exchanges.
		}
		if err := p.complete(); err != nil {
			return err
		}
		if last {
			return p.leave()
		}
	}
}

func (p *publisher) signIn() error {
	id := fmt.Sprint(p.kind.id, "-", p.device)
	if err := p.conn.send(string(mqttrig.SignIn{Version: p.version(), ID: id, Persistent: p.kind.qos > 0}.Encode())); err != nil {
		return err
	}
	first, body, err := p.read()
	if err == nil && (first != mqttrig.Connack || body[1] != 0) {
		return fmt.Errorf("the CONNECT got the packet %#02x %q", first, body)
	}
	return err
}

// resend completes the exchanges of the last connection.
func (p *publisher) resend() error {
	for _, x := range p.unfinished {
		if err := p.send(x); err != nil {
			return err
		}
	}
	return p.complete()
}

func (p *publisher) publish(burst []*message) (err error) {
	for _, m := range burst {
		p.lastID = p.lastID%0xffff + 1
		x := &exchange{message: m, id: p.lastID}
		p.unfinished = append(p.unfinished, x)
		err = errors.Join(err, p.send(x))
	}
	return err
}

// send sends the publisher's next packet of an exchange.
func (p *publisher) send(x *exchange) error {
	if x.received {
		return p.conn.send(string(binary.BigEndian.AppendUint16([]byte{mqttrig.Pubrel, 2}, x.id)))
	}
	packet := mqttrig.Publish{Topic: p.kind.path(), Payload: x.body(), QoS: p.kind.qos, ID: x.id, Dup: x.sent}
	x.sent = true
	return p.conn.send(string(packet.Encode(p.version())))
}

// complete waits for the end of all exchanges. QoS 0 has no acknowledgement, so there a ping shows that the connection is alive.
func (p *publisher) complete() error {
	if p.kind.qos == 0 {
		return p.ping()
	}
	for len(p.unfinished) > 0 {
		first, body, err := p.read()
		if err != nil {
			return err
		}
		if first != mqttrig.Puback && first != mqttrig.Pubrec && first != mqttrig.Pubcomp {
			return fmt.Errorf("an exchange got the packet %#02x %q", first, body)
		}
		i := slices.IndexFunc(p.unfinished, func(x *exchange) bool { return x.id == binary.BigEndian.Uint16(body) })
		switch {
		case i < 0: // A message that was sent twice may be answered twice.
		case first == mqttrig.Pubrec:
			p.unfinished[i].received = true
			if err := p.send(p.unfinished[i]); err != nil {
				return err
			}
		default:
			p.ledger.recordOutcome(p.unfinished[i].message, confirmed)
			p.unfinished = slices.Delete(p.unfinished, i, i+1)
		}
	}
	return nil
}

func (p *publisher) ping() error {
	if err := p.conn.send(string([]byte{mqttrig.Pingreq, 0})); err != nil {
		return err
	}
	first, body, err := p.read()
	if err != nil {
		return err
	}
	if first != mqttrig.Pingresp {
		return fmt.Errorf("a ping got the packet %#02x %q", first, body)
	}
	p.entrust()
	return nil
}

// leave disconnects cleanly, and waits until the proxy has seen that.
func (p *publisher) leave() error {
	defer p.entrust()
	if err := p.conn.send(string([]byte{mqttrig.Disconnect, 0})); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, p.conn.in)
	return err
}

// entrust forgets the unfinished exchanges. Their messages may still be held, so a restless publisher may yet lose them by hanging up.
func (p *publisher) entrust() {
	o := entrusted
	if restless(p.device) {
		o = unknown
	}
	for _, x := range p.unfinished {
		p.ledger.recordOutcome(x.message, o)
	}
	p.unfinished = nil
}

// noteBreak records the exchanges that a connection has left unfinished. Those at QoS 0 are never taken up again.
func (p *publisher) noteBreak() {
	for _, x := range p.unfinished {
		p.ledger.recordOutcome(x.message, unknown)
	}
	if p.kind.qos == 0 {
		p.unfinished = nil
	}
}

// read returns the first byte and the body of the next packet.
func (p *publisher) read() (first byte, body []byte, err error) {
	if first, err = p.conn.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	size, err := binary.ReadUvarint(p.conn.in)
	if err != nil {
		return 0, nil, err
	}
	body = make([]byte, size)
	_, err = io.ReadFull(p.conn.in, body)
	return first, body, err
}
