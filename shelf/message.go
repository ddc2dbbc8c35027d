package shelf

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
)

// MaxInline is the largest body, in bytes, that is stored inside its message.
const MaxInline = 256 << 10

// A Kind says where a message's body is.
type Kind byte

const (
	// Inline is a message that carries its body.
	Inline Kind = iota
	// Large is a message whose body is in its shelf's Bodies, under its origin.
	Large
	// Ticket stands for a held request, which stays with the process that has its connection.
	Ticket
)

// A Protocol says how a message arrived, and so how it is delivered.
type Protocol byte

const (
	// HTTP is an HTTP/1.1 request.
	HTTP Protocol = iota
	// GRPC is a call. Its head has its metadata, and its body its messages with their prefixes.
	GRPC
)

// An Origin names a message for all time: the process that accepted it, and a count kept there.
type Origin struct {
	Replica ReplicaID
	Serial  uint64
}

// Append appends the origin's 16 bytes to dst.
func (o Origin) Append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(o.Replica)), o.Serial)
}

// String returns the origin in hexadecimal.
func (o Origin) String() string { return hex.EncodeToString(o.Append(nil)) }

// A Message is one request from a device.
type Message struct {
	Kind     Kind
	Protocol Protocol
	Origin   Origin
	// Connection tells the connections of Origin.Holder apart. It is zero if that is not known.
	Connection uint64

	Key    []byte // the same on each of the device's retries; may be empty
	Device []byte // may be empty
	Head   []byte // the request line and end-to-end header fields as sent, each ending in CRLF
	Body   []byte // of an Inline message
	Size   int64  // of the body, wherever it is

	// The store sets these when it reads a message.
	Number uint64
	Page   Page // of an index entry, only At is set
}

// Weight is what the message counts against its flow's cap on shelved bytes.
func (m *Message) Weight() int64 {
	if m.Kind == Ticket {
		return 0
	}
	return int64(len(m.Head)) + m.Size
}

// AppendID appends the id by which an upstream can spot a repeat: 32 hexadecimal digits.
// Messages of one flow share an id only if they share a key.
func (m *Message) AppendID(dst []byte, flow string) []byte {
	var scratch [128]byte
	if len(m.Key) == 0 {
		return hex.AppendEncode(dst, m.Origin.Append(scratch[:0]))
	}
	sum := sha256.Sum256(append(append(append(scratch[:0], flow...), 0), m.Key...))
	return hex.AppendEncode(dst, sum[:16])
}

// messageFormat begins every stored message. docs/architecture.md gives the layout.
// Format 2 added the connection.
const messageFormat = 2

var errDamaged = errors.New("a stored message is damaged")

// Encode appends the message's stored form to dst.
func (m *Message) Encode(dst []byte) []byte {
	dst = append(dst, messageFormat, byte(m.Kind), byte(m.Protocol))
	dst = binary.BigEndian.AppendUint64(dst, uint64(m.Origin.Replica))
	dst = binary.AppendUvarint(dst, m.Origin.Serial)
	dst = binary.AppendUvarint(dst, uint64(m.Size))
	dst = binary.AppendUvarint(dst, m.Connection)
	for _, field := range [...][]byte{m.Key, m.Device, m.Head, m.Body} {
		dst = append(binary.AppendUvarint(dst, uint64(len(field))), field...)
	}
	return dst
}

// Decode reads one stored message from data, to which it then refers, and returns the rest.
func (m *Message) Decode(data []byte) ([]byte, error) {
	const fixed = 11
	if len(data) < fixed {
		return nil, errDamaged
	}
	format := data[0]
	if format < 1 || format > messageFormat {
		return nil, fmt.Errorf("a stored message has format %d, and this version reads up to %d", format, messageFormat)
	}
	m.Kind, m.Protocol = Kind(data[1]), Protocol(data[2])
	m.Origin.Replica = ReplicaID(binary.BigEndian.Uint64(data[3:]))
	data = data[fixed:]

	whole := true
	number := func() uint64 {
		v, n := binary.Uvarint(data)
		data, whole = data[max(n, 0):], whole && n > 0
		return v
	}
	m.Origin.Serial, m.Size, m.Connection = number(), int64(number()), 0
	if format >= 2 {
		m.Connection = number()
	}
	for _, field := range [...]*[]byte{&m.Key, &m.Device, &m.Head, &m.Body} {
		n := number()
		if !whole || n > uint64(len(data)) {
			return nil, errDamaged
		}
		*field, data = data[:n:n], data[n:]
	}
	return data, nil
}

// Decode appends the messages of the page, whose stored form is data, to dst. They refer to data.
func (p Page) Decode(dst []Message, data []byte) ([]Message, error) {
	dst = slices.Grow(dst, int(p.End-p.First))
	for number := p.First; number < p.End; number++ {
		dst = append(dst, Message{Number: number, Page: p})
		var err error
		if data, err = dst[len(dst)-1].Decode(data); err != nil {
			return nil, fmt.Errorf("message %d: %w", number, err)
		}
	}
	return dst, nil
}
