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
	// InStream is a message inside an MQTT connection, a WebSocket or a call. It is only ever a ticket.
	InStream
)

// An Origin names a message for all time: by the replica that accepted it, and a serial number from that replica.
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
	// Connection is the number of the message's connection at Origin.Replica. It is zero if that is not known.
	// A ticket of the protocol InStream has the number of its stream here.
	Connection uint64

	// Key is the same on each of a device's retries of the request. It may be empty.
	Key []byte
	// Device names the device that sent the request. It may be empty.
	Device []byte
	// Head has the request line and the end-to-end header fields as they were sent, each ending in CRLF.
	Head []byte
	// Body is set only in an Inline message.
	Body []byte
	// Size is the length of the body, wherever that is kept.
	Size int64

	// The store sets Number and Page when it reads a message. In an entry of the index, Page has only At.
	Number uint64
	Page   Page
	// Damage says why the store could not read the message back. Such a message must fail. It has no head, body,
	// key or device, and its Size is its whole weight.
	Damage error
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
	text := append(scratch[:0], flow...)
	text = append(text, 0)
	text = append(text, m.Key...)
	sum := sha256.Sum256(text)
	return hex.AppendEncode(dst, sum[:16])
}

// messageFormat is the first byte of every stored message. Encode shows the rest of the layout.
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

// Decode reads one stored message from data, and returns the rest of data. The message shares data's memory.
func (m *Message) Decode(data []byte) ([]byte, error) {
	const fixedSize = 3 + 8 // the format, kind and protocol, and the replica
	if len(data) < fixedSize {
		return nil, errDamaged
	}
	format := data[0]
	if format < 1 || format > messageFormat {
		return nil, fmt.Errorf("a stored message has format %d, and this version reads up to %d", format, messageFormat)
	}
	m.Kind = Kind(data[1])
	m.Protocol = Protocol(data[2])
	m.Origin.Replica = ReplicaID(binary.BigEndian.Uint64(data[3:]))
	data = data[fixedSize:]

	damaged := false
	readNumber := func() uint64 {
		v, n := binary.Uvarint(data)
		if n <= 0 {
			damaged = true
			return 0
		}
		data = data[n:]
		return v
	}
	m.Origin.Serial = readNumber()
	m.Size = int64(readNumber())
	m.Connection = 0
	if format >= 2 {
		m.Connection = readNumber()
	}
	for _, field := range [...]*[]byte{&m.Key, &m.Device, &m.Head, &m.Body} {
		n := readNumber()
		if damaged || n > uint64(len(data)) {
			return nil, errDamaged
		}
		*field = data[:n:n] // The capacity keeps an append to one field from overwriting the next.
		data = data[n:]
	}
	return data, nil
}

// Decode appends the messages of the page, whose stored form is data, to dst. They share data's memory.
func (p Page) Decode(dst []Message, data []byte) ([]Message, error) {
	dst = slices.Grow(dst, int(p.End-p.First))
	for number := p.First; number < p.End; number++ {
		dst = append(dst, Message{Number: number, Page: p})
		rest, err := dst[len(dst)-1].Decode(data)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", number, err)
		}
		data = rest
	}
	return dst, nil
}
