package mqttrig

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	packets3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

// A Device sends exactly the packets that a test gives it, and answers nothing by itself. Paho encodes them.
type Device struct {
	Conn net.Conn

	t       testing.TB
	version int
	in      *bufio.Reader
}

// A SignIn describes a CONNECT.
type SignIn struct {
	// Version is 5 for MQTT 5. Any other stands for 3.1.1.
	Version            int
	ID, User, Password string
	KeepAlive          uint16 // seconds
	Persistent         bool
	// Will is the payload of a will for the topic "will". There is none if it is empty.
	Will string
}

// A Publish describes a PUBLISH.
type Publish struct {
	Topic, Payload string
	QoS            byte
	ID             uint16
	Dup            bool
	// Alias is a topic alias, or zero.
	Alias uint16
}

// These are the first bytes of packets.
const (
	Connack    = 0x20
	Puback     = 0x40
	Pubrec     = 0x50
	Pubrel     = 0x62
	Pubcomp    = 0x70
	Pingreq    = 0xc0
	Pingresp   = 0xd0
	Disconnect = 0xe0
)

// Open connects to a URL, and sends the CONNECT. It does not wait for the answer.
func Open(t testing.TB, address string, s SignIn) *Device {
	t.Helper()
	conn, err := Dial(address, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	d := &Device{Conn: conn, t: t, version: s.Version, in: bufio.NewReader(conn)}
	return d.Send(s.Encode())
}

// Enter is Open for a CONNECT that must be accepted.
func Enter(t testing.TB, address string, s SignIn) *Device {
	t.Helper()
	d := Open(t, address, s)
	if body := d.Expect(Connack); body[1] != 0 {
		t.Fatalf("the CONNECT was refused: %q", body)
	}
	return d
}

// Encode returns the CONNECT.
func (s SignIn) Encode() []byte {
	var out bytes.Buffer
	if s.Version == 5 {
		p := packets.Connect{
			ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: s.ID, KeepAlive: s.KeepAlive, CleanStart: !s.Persistent,
			UsernameFlag: s.User != "", Username: s.User, PasswordFlag: s.Password != "", Password: []byte(s.Password),
			WillFlag: s.Will != "", WillTopic: "will", WillMessage: []byte(s.Will), WillProperties: &packets.Properties{},
			Properties: &packets.Properties{},
		}
		if s.Persistent {
			p.Properties.SessionExpiryInterval = new(uint32(3600))
		}
		_, _ = p.WriteTo(&out) // a buffer takes everything
		return out.Bytes()
	}
	p := packets3.ConnectPacket{
		FixedHeader:  packets3.FixedHeader{MessageType: packets3.Connect},
		ProtocolName: "MQTT", ProtocolVersion: 4, ClientIdentifier: s.ID, Keepalive: s.KeepAlive, CleanSession: !s.Persistent,
		UsernameFlag: s.User != "", Username: s.User, PasswordFlag: s.Password != "", Password: []byte(s.Password),
		WillFlag: s.Will != "", WillTopic: "will", WillMessage: []byte(s.Will),
	}
	_ = p.Write(&out) // a buffer takes everything
	return out.Bytes()
}

// Encode returns the PUBLISH in a version of MQTT.
func (p Publish) Encode(version int) []byte {
	var out bytes.Buffer
	if version == 5 {
		packet := packets.Publish{
			Topic: p.Topic, Payload: []byte(p.Payload), QoS: p.QoS, PacketID: p.ID, Duplicate: p.Dup, Properties: &packets.Properties{},
		}
		if p.Alias != 0 {
			packet.Properties.TopicAlias = &p.Alias
		}
		_, _ = packet.WriteTo(&out) // a buffer takes everything
		return out.Bytes()
	}
	header := packets3.FixedHeader{MessageType: packets3.Publish, Qos: p.QoS, Dup: p.Dup}
	packet := packets3.PublishPacket{FixedHeader: header, TopicName: p.Topic, MessageID: p.ID, Payload: []byte(p.Payload)}
	_ = packet.Write(&out) // a buffer takes everything
	return out.Bytes()
}

// Send writes bytes.
func (d *Device) Send(data []byte) *Device {
	d.t.Helper()
	if _, err := d.Conn.Write(data); err != nil {
		d.t.Fatal(err)
	}
	return d
}

// Publish sends publishes in one write.
func (d *Device) Publish(publishes ...Publish) *Device {
	d.t.Helper()
	var data []byte
	for _, p := range publishes {
		data = append(data, p.Encode(d.version)...)
	}
	return d.Send(data)
}

// Release sends a PUBREL, and waits for its PUBCOMP.
func (d *Device) Release(id uint16) {
	d.t.Helper()
	d.Send(binary.BigEndian.AppendUint16([]byte{Pubrel, 2}, id)).ExpectAck(Pubcomp, id)
}

// Ping sends a PINGREQ, and requires that the next packet is its answer.
func (d *Device) Ping() {
	d.t.Helper()
	d.Send([]byte{Pingreq, 0}).Expect(Pingresp)
}

// Leave sends a DISCONNECT, and closes the connection.
func (d *Device) Leave() {
	d.t.Helper()
	_ = d.Send([]byte{Disconnect, 0}).Conn.Close()
}

// Read returns the first byte and the body of the next packet.
func (d *Device) Read() (first byte, body []byte, err error) {
	_ = d.Conn.SetReadDeadline(time.Now().Add(expect.Patience)) // if the connection is closed, the read says so
	if first, err = d.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	size, err := binary.ReadUvarint(d.in)
	if err != nil {
		return 0, nil, err
	}
	body = make([]byte, size)
	_, err = io.ReadFull(d.in, body)
	return first, body, err
}

// Expect requires that the next packet has this first byte, and returns its body.
func (d *Device) Expect(first byte) []byte {
	d.t.Helper()
	got, body, err := d.Read()
	if err != nil || got != first {
		d.t.Fatalf("got the packet %#02x %.100q (error: %v), want %#02x", got, body, err, first)
	}
	return body
}

// ExpectAck requires that the next packet acknowledges a packet id, and tells of no failure.
func (d *Device) ExpectAck(first byte, id uint16) *Device {
	d.t.Helper()
	if body := d.Expect(first); binary.BigEndian.Uint16(body) != id || len(body) > 2 && body[2] >= 0x80 {
		d.t.Fatalf("the packet %#02x has %x, want a success for id %d", first, body, id)
	}
	return d
}

// ExpectEnd requires that the connection ends with no further packet.
func (d *Device) ExpectEnd() {
	d.t.Helper()
	if first, body, err := d.Read(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		d.t.Fatalf("got the packet %#02x %.100q (error: %v), want the end", first, body, err)
	}
}
