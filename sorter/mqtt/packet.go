package mqtt

import (
	"encoding/binary"
	"fmt"
)

// A packetType is the high half of a packet's first byte.
type packetType byte

const (
	typeConnect packetType = iota + 1
	typeConnack
	typePublish
	typePuback
	typePubrec
	typePubrel
	typePubcomp
	typeSubscribe
	typeSuback
	typeUnsubscribe
	typeUnsuback
	typePingreq
	typePingresp
	typeDisconnect
	typeAuth
)

func typeOf(packet []byte) packetType { return packetType(packet[0] >> 4) }

// firstByte returns how every packet of a type begins, other than a PUBLISH.
func (t packetType) firstByte() byte {
	if t == typePubrel || t == typeSubscribe || t == typeUnsubscribe {
		return byte(t)<<4 | 2
	}
	return byte(t) << 4
}

// version5 is the protocol level of MQTT 5. The levels 3 and 4, of MQTT 3.1 and 3.1.1, have the same packets as each other.
const version5 = 5

// maxBody is the most bytes that can follow a fixed header.
const maxBody = 1<<28 - 1

var (
	pingreq  = []byte{typePingreq.firstByte(), 0}
	pingresp = []byte{typePingresp.firstByte(), 0}
)

// readHeader returns the sizes of the fixed header with which data begins, and of its whole packet. They are zero if the header
// has not all arrived.
func readHeader(data []byte) (header, whole int, err error) {
	body := 0
	for i := 1; i < len(data); i++ {
		body |= int(data[i]&0x7f) << (7 * (i - 1))
		if data[i] < 0x80 {
			return i + 1, i + 1 + body, nil
		}
		if i == 4 {
			return 0, 0, malformed("a packet's length takes more than four bytes")
		}
	}
	return 0, 0, nil
}

// appendHeader appends a fixed header. MQTT writes lengths as protobuf writes its varints.
func appendHeader(dst []byte, first byte, bodySize int) []byte {
	return binary.AppendUvarint(append(dst, first), uint64(bodySize))
}

func appendText(dst, text []byte) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

// acknowledgement returns a PUBACK, PUBREC, PUBREL or PUBCOMP that tells of success. It is the same in all versions.
func acknowledgement(t packetType, id uint16) []byte {
	return binary.BigEndian.AppendUint16([]byte{t.firstByte(), 2}, id)
}

// readAcknowledgement returns the packet id in a PUBACK, PUBREC, PUBREL or PUBCOMP, and whether it tells of success.
func readAcknowledgement(packet []byte) (id uint16, success bool, err error) {
	body := bodyOf(packet)
	id = body.uint16()
	if body.broken {
		return 0, false, malformed("an acknowledgement has no packet identifier")
	}
	return id, len(body.rest) == 0 || body.rest[0] < firstFailure, nil
}

// A cursor reads the fields of a packet in turn. Past the end it is broken, and returns zeros.
type cursor struct {
	rest   []byte
	broken bool
}

// bodyOf returns a cursor behind the fixed header of a whole packet.
func bodyOf(packet []byte) cursor {
	header := 2
	for packet[header-1] >= 0x80 {
		header++
	}
	return cursor{rest: packet[header:]}
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.broken = nil, true
		return nil
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) byte() byte {
	if field := c.take(1); field != nil {
		return field[0]
	}
	return 0
}

func (c *cursor) uint16() uint16 {
	if field := c.take(2); field != nil {
		return binary.BigEndian.Uint16(field)
	}
	return 0
}

// text reads a string or binary data.
func (c *cursor) text() []byte { return c.take(int(c.uint16())) }

func (c *cursor) varint() int {
	value, n := binary.Uvarint(c.rest[:min(len(c.rest), 4)])
	if n <= 0 {
		c.rest, c.broken = nil, true
		return 0
	}
	c.take(n)
	return int(value)
}

// properties reads a list of properties, and returns it without its length. Only MQTT 5 has any.
func (c *cursor) properties(version byte) []byte {
	if version != version5 {
		return nil
	}
	return c.take(c.varint())
}

// These are the properties that the proxy reads or writes.
const (
	sessionExpiry     = 0x11
	serverKeepAlive   = 0x13
	reasonString      = 0x1f
	topicAliasMaximum = 0x22
	topicAlias        = 0x23
	maximumPacketSize = 0x27
)

// skipProperty moves past the value of a property.
func (c *cursor) skipProperty(id byte) {
	switch id {
	case 0x01, 0x17, 0x19, 0x24, 0x25, 0x28, 0x29, 0x2a:
		c.take(1)
	case serverKeepAlive, 0x21, topicAliasMaximum, topicAlias:
		c.take(2)
	case 0x02, sessionExpiry, 0x18, maximumPacketSize:
		c.take(4)
	case 0x0b:
		c.varint()
	case 0x03, 0x08, 0x09, 0x12, 0x15, 0x16, 0x1a, 0x1c, reasonString:
		c.text()
	case 0x26:
		c.text()
		c.text()
	default:
		c.rest, c.broken = nil, true
	}
}

// A property is one whose value is a number, with its place in its list. The zero property is absent.
type property struct {
	value      uint32
	start, end int
}

func (p property) present() bool { return p.end > 0 }

// findProperty checks a list of properties, and returns the one with this id, whose value must be a number of fixed size.
func findProperty(list []byte, id byte) (found property, err error) {
	for c := (cursor{rest: list}); len(c.rest) > 0; {
		start := len(list) - len(c.rest)
		next := c.byte()
		c.skipProperty(next)
		if c.broken || next == id && found.present() {
			return found, malformed(fmt.Sprintf("property %#02x is unknown, repeated or cut short", next))
		}
		if next == id {
			found.start, found.end = start, len(list)-len(c.rest)
			for _, b := range list[start+1 : found.end] {
				found.value = found.value<<8 | uint32(b)
			}
		}
	}
	return found, nil
}
