package match

import (
	"bytes"
	"cmp"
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

// fitsCarrier reports whether the protocol and the path of a stream fit m.
func (m *Matcher) fitsCarrier(c *Candidate) bool {
	return m.carrier == c.carrier() && !m.namesNoCall() && m.paths.Fit(c.Path)
}

// picksStream reports whether m may fit some messages of the stream that c opens. It reads no payload.
func (m *Matcher) picksStream(c *Candidate) bool {
	if !m.fitsCarrier(c) {
		return false
	}
	return !slices.ContainsFunc(m.conditions, func(required condition) bool { return !required.InBody() && !required.holds(c) })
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

// A MessageTable finds the first rule that fits a message inside a stream. Rules are indexed by the levels of their topics
// and by the values of their last tests, so thousands of them cost little more than one. It does not change.
type MessageTable struct {
	root   topicNode
	fields fieldTrees
}

// NewMessageTable returns a table of the rules, in their order. Their matchers must be for messages.
func NewMessageTable(rules []Rule) *MessageTable {
	t := new(MessageTable)
	known := families{}
	for i, rule := range rules {
		t.fields.addRule(rule)
		if f := known.add(i, rule.Matcher); f != nil {
			t.root.add(f)
		}
	}
	return t
}

// Find returns the index of the first rule that fits the message c, or -1. The topic is nil outside MQTT.
func (t *MessageTable) Find(c *Candidate, topic []byte) int {
	c.tableFields = &t.fields
	return firstRule(t.root.collect(make([][]*family, 0, usualLists), topic, true), func(f *family) int {
		if !f.model.topic.fits(topic) || !f.model.fitsCarrier(c) {
			return noRule
		}
		return f.lookUp(c)
	})
}

// MayFit reports whether any rule fits a topic, whatever its other conditions.
func (t *MessageTable) MayFit(topic []byte) bool {
	for _, list := range t.root.collect(make([][]*family, 0, usualLists), topic, true) {
		if slices.ContainsFunc(list, func(f *family) bool { return f.model.topic.fits(topic) }) {
			return true
		}
	}
	return false
}

// A topicNode has the families whose topic filters have the same levels, but for a last #.
type topicNode struct {
	families []*family // in the rules' order
	children map[string]*topicNode
	// anyLevel is the child for the level +.
	anyLevel *topicNode
}

func (n *topicNode) add(f *family) {
	for _, level := range f.model.topic {
		if level != "#" {
			n = n.child(level)
		}
	}
	n.families = append(n.families, f)
}

// child returns the child for a filter's level, which it adds if there is none.
func (n *topicNode) child(level string) *topicNode {
	if level == "+" {
		n.anyLevel = cmp.Or(n.anyLevel, new(topicNode))
		return n.anyLevel
	}
	if n.children == nil {
		n.children = map[string]*topicNode{}
	}
	n.children[level] = cmp.Or(n.children[level], new(topicNode))
	return n.children[level]
}

// collect appends the families, of n and under it, that may fit the rest of a topic. more is false if no level is left.
func (n *topicNode) collect(lists [][]*family, rest []byte, more bool) [][]*family {
	if n.families != nil {
		lists = append(lists, n.families)
	}
	if !more {
		return lists
	}
	level, rest, more := bytes.Cut(rest, []byte("/"))
	if child := n.children[string(level)]; child != nil {
		lists = child.collect(lists, rest, more)
	}
	if n.anyLevel != nil {
		lists = n.anyLevel.collect(lists, rest, more)
	}
	return lists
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
