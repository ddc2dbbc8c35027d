package match

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"slices"
)

// A Carrier is what the messages of a stream travel in.
type Carrier uint8

// The carriers. The zero Carrier stands for a request that has no messages inside.
const (
	// Call is a gRPC call.
	Call Carrier = iota + 1
	// WebSocket is a WebSocket that is passed on as one, even if it carries MQTT.
	WebSocket
	// MQTT is a connection to a broker's own port.
	MQTT
)

// ForMessages makes m fit the messages inside a carrier, and no longer whole requests. The paths and headers of m then
// pick the stream, and its other conditions pick among that stream's messages.
func (m *Matcher) ForMessages(carrier Carrier) {
	m.carrier = carrier
	m.grpc = carrier == Call
}

// Messages reports whether m fits the messages inside streams, and not whole requests.
func (m *Matcher) Messages() bool { return m.carrier != 0 }

// picksStream reports whether m may fit some messages of the stream that c opens or belongs to. It reads no payload.
func (m *Matcher) picksStream(c *Candidate) bool {
	if m.carrier != c.carrier() || m.namesNoCall() || !m.paths.Fit(c.Path) {
		return false
	}
	return !slices.ContainsFunc(m.conditions, func(required condition) bool { return !required.InBody() && !required.holds(c) })
}

func (m *Matcher) fitsMessage(c *Candidate, topic []byte) bool {
	if !m.topic.fits(topic) || !m.picksStream(c) {
		return false
	}
	for _, required := range m.conditions {
		if required.InBody() && !required.holds(c) {
			return false
		}
	}
	return m.taskID == "" || m.taskID == c.taskID()
}

// describeMessages says in a phrase which messages fit, apart from the conditions.
func (m *Matcher) describeMessages() string {
	text := "every message"
	switch {
	case m.topic != nil:
		text = "publishes to " + m.topic.String()
	case m.carrier == MQTT:
		text = "every publish"
	}
	switch {
	case m.carrier == MQTT:
		return text
	case m.carrier == Call && m.paths.all():
		return text + " in every call"
	case m.carrier == Call:
		return text + " in calls to " + m.paths.String()
	case m.paths.all():
		return text + " in every WebSocket"
	default:
		return text + " in WebSockets at " + m.paths.String()
	}
}

// A MessageTable finds the first rule that fits a message inside a stream. Rules are indexed by the levels with which
// their topics begin, so that many rules for different topics cost no more than one. It does not change.
type MessageTable struct {
	table *Table
	root  topicNode
}

// A topicNode has the rules whose topic filters have one stem.
type topicNode struct {
	rules    []int // ascending
	children map[string]*topicNode
}

// NewMessageTable returns a table of the rules, in their order. Their matchers must be for messages.
func NewMessageTable(rules []Rule) *MessageTable {
	t := &MessageTable{table: NewTable(rules)}
	for i, rule := range rules {
		node := &t.root
		for _, level := range rule.Matcher.topic.stem() {
			if node.children == nil {
				node.children = map[string]*topicNode{}
			}
			if node.children[level] == nil {
				node.children[level] = new(topicNode)
			}
			node = node.children[level]
		}
		node.rules = append(node.rules, i)
	}
	return t
}

// Find returns the index of the first rule that fits the message c, or -1. The topic is nil outside MQTT.
func (t *MessageTable) Find(c *Candidate, topic []byte) int {
	c.table = t.table
	return t.first(topic, func(m *Matcher) bool { return m.fitsMessage(c, topic) })
}

// MayFit reports whether any rule fits a topic, whatever its other conditions.
func (t *MessageTable) MayFit(topic []byte) bool {
	return t.first(topic, func(m *Matcher) bool { return m.topic.fits(topic) }) >= 0
}

// first returns the index of the first rule that fits, among those whose stem begins a topic, or -1.
func (t *MessageTable) first(topic []byte, fits func(*Matcher) bool) int {
	first := -1
	rest, more := topic, true
	for node := &t.root; node != nil; {
		for _, i := range node.rules {
			if first >= 0 && i > first {
				break
			}
			if fits(t.table.matchers[i]) {
				first = i
			}
		}
		if !more || node.children == nil {
			break
		}
		var level []byte
		level, rest, more = bytes.Cut(rest, []byte("/"))
		node = node.children[string(level)]
	}
	return first
}

// A Message is the [Source] of a message that is in memory, with no framing or compression.
type Message struct {
	// StreamHeader returns a header field of the request that opened the message's stream. It may be nil.
	StreamHeader func(name string) []byte
	Payload      []byte
	// Topic and Device go into the digest, so that equal payloads of two devices stay two messages.
	Topic, Device []byte
}

// Header implements [Source].
func (m *Message) Header(name string) []byte {
	if m.StreamHeader == nil {
		return nil
	}
	return m.StreamHeader(name)
}

// Prefix implements [Source].
func (m *Message) Prefix(n int) []byte { return m.Payload[:min(n, len(m.Payload))] }

// Whole implements [Source]. A large payload is left to a pass, which does not copy it.
func (m *Message) Whole() ([]byte, bool) { return m.Payload, len(m.Payload) <= earlyBytes }

// Open implements [Source].
func (m *Message) Open() (io.Reader, int64) { return bytes.NewReader(m.Payload), int64(len(m.Payload)) }

// Digest implements [Source].
func (m *Message) Digest() []byte {
	hash := sha256.New()
	for _, part := range [...][]byte{m.Topic, m.Device, m.Payload} {
		_, _ = hash.Write(binary.AppendUvarint(nil, uint64(len(part))))
		_, _ = hash.Write(part)
	}
	return hex.AppendEncode(nil, hash.Sum(nil)[:16])
}
