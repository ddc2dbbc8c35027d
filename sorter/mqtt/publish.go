package mqtt

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// A publish is a PUBLISH packet, whose memory it shares.
type publish struct {
	first byte
	// id is zero at QoS 0.
	id uint16
	// topic is empty if the alias stands for it.
	topic, properties, payload []byte
	alias                      property
}

func (p *publish) qos() byte { return p.first >> 1 & 3 }

// isResend reports whether the packet has the DUP flag.
func (p *publish) isResend() bool { return p.first&8 != 0 && p.id != 0 }

func (p *publish) read(packet []byte, version byte) (err error) {
	body := bodyOf(packet)
	p.first, p.id, p.alias = packet[0], 0, property{}
	p.topic = body.text()
	if p.qos() > 0 {
		p.id = body.uint16()
	}
	p.properties = body.properties(version)
	p.payload = body.rest
	switch {
	case body.broken:
		return malformed("a PUBLISH is shorter than its fields")
	case p.qos() == 3:
		return malformed("a PUBLISH has QoS 3")
	case p.qos() > 0 && p.id == 0:
		return protocolError("a PUBLISH has the packet identifier 0")
	case len(p.properties) > 0:
		p.alias, err = findProperty(p.properties, topicAlias)
	}
	return err
}

// repeats measures the publishes with which data begins that have this topic, no properties, and nothing to remember: they are at
// QoS 0 or 1, and no resends. It returns their number, their size, and the size of their payloads.
func repeats(data, topic []byte, version byte, maxBody int) (count, size, payloads int) {
	const qos1, retain = 2, 1
	for {
		rest := data[size:]
		header, whole, _ := readHeader(rest) // the splitter reports any error
		if whole == 0 || whole > len(rest) || whole-header > maxBody || rest[0]&^(qos1|retain) != typePublish.firstByte() {
			return count, size, payloads
		}
		body := cursor{rest: rest[header:whole]}
		same := bytes.Equal(body.text(), topic)
		lacksID := rest[0]&qos1 != 0 && body.uint16() == 0
		hasProperties := version == version5 && body.byte() != 0
		if !same || lacksID || hasProperties || body.broken {
			return count, size, payloads
		}
		count, size, payloads = count+1, size+whole, payloads+len(body.rest)
	}
}

// checkTopic checks the name of a topic that a device publishes to.
func checkTopic(topic []byte) error {
	switch {
	case len(topic) == 0:
		return protocolError("a PUBLISH has neither a topic nor an alias that stands for one")
	case !utf8.Valid(topic) || bytes.IndexByte(topic, 0) >= 0:
		return malformed("a PUBLISH has a topic that is not UTF-8 text")
	case bytes.ContainsAny(topic, "+#"):
		return fault{codeInvalidTopic, "a PUBLISH has a wildcard in its topic"}
	default:
		return nil
	}
}

// encode returns a new packet for a connection of this version. Before MQTT 5 it has no properties.
func (p *publish) encode(version byte) []byte {
	fields := appendText(nil, p.topic)
	if p.id != 0 {
		fields = binary.BigEndian.AppendUint16(fields, p.id)
	}
	if version == version5 {
		fields = append(binary.AppendUvarint(fields, uint64(len(p.properties))), p.properties...)
	}
	return slices.Concat(appendHeader(nil, p.first, len(fields)+len(p.payload)), fields, p.payload)
}

// removeAlias prepares the publish for another connection, on which its alias means nothing.
func (p *publish) removeAlias() {
	p.properties = slices.Concat(p.properties[:p.alias.start], p.properties[p.alias.end:])
	p.alias = property{}
}

// digest tells a resend from another message that has the same packet id.
func (p *publish) digest() uint32 { return uint32(xxhash.Sum64(p.topic) + 3*xxhash.Sum64(p.payload)) }

// aliases has the topics that a device's aliases stand for.
type aliases map[uint16]*aliasedTopic

type aliasedTopic struct {
	topic []byte
	// told says that the broker is sure to know the alias. It is not if the publish that set the alias may be dropped.
	told bool
}

// resolve learns the alias of a publish, or fills in the topic that it stands for.
func (a *aliases) resolve(p *publish, maxAlias uint16) (*aliasedTopic, error) {
	alias := uint16(p.alias.value)
	if alias == 0 || alias > maxAlias {
		return nil, fault{codeInvalidAlias, "a PUBLISH has a topic alias that the broker does not allow"}
	}
	known := (*a)[alias]
	if known == nil {
		if *a == nil {
			*a = aliases{}
		}
		known = new(aliasedTopic)
		(*a)[alias] = known
	}
	if len(p.topic) > 0 {
		known.topic = append(known.topic[:0], p.topic...)
	}
	p.topic = known.topic
	return known, nil
}
