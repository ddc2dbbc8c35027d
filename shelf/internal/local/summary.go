package local

import (
	"encoding/binary"
	"fmt"

	"github.com/simdc/deviceflow/shelf"
)

// A summary is what is kept of a message in its key's value, apart from the message itself. If the message is damaged,
// its summary is enough to free its weight and its body.
//
// The stored form is a varint, which is the weight times four plus the kind. For a Large message, the origin follows.
type summary struct {
	kind   shelf.Kind
	weight int64
	origin shelf.Origin
}

const kindBits = 2

func summarize(m *shelf.Message) summary {
	return summary{kind: m.Kind, weight: m.Weight(), origin: m.Origin}
}

func (s summary) encode(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(s.weight)<<kindBits|uint64(s.kind))
	if s.kind == shelf.Large {
		dst = s.origin.Append(dst)
	}
	return dst
}

// nextSummary reads a summary from the start of data, and returns the rest of data.
func nextSummary(data []byte) (summary, []byte) {
	number, size := binary.Uvarint(data)
	s := summary{kind: shelf.Kind(number & (1<<kindBits - 1)), weight: int64(number >> kindBits)}
	data = data[size:]
	if s.kind == shelf.Large {
		s.origin = shelf.Origin{Replica: shelf.ReplicaID(numberAt(data, 0)), Serial: numberAt(data, 1)}
		data = data[2*numberSize:]
	}
	return s, data
}

// decode sets m from the part that the summary describes. It leaves m's number and page as they are.
func (s summary) decode(m *shelf.Message, part Part) error {
	if part.Err != nil {
		m.Kind = s.kind
		m.Size = s.weight
		m.Origin = s.origin
		m.Damage = fmt.Errorf("the shelf cannot give the message back: %w", part.Err)
		return nil
	}
	if _, err := m.Decode(part.Data); err != nil {
		return fmt.Errorf("message %d: %w", m.Number, err)
	}
	return nil
}

// pageOp returns the operation that stores a page, whose messages stand end to end in data. The argument t is the tail
// after the page. If a message cannot be decoded, pageOp returns an error, and an operation in which the rest is lost.
func (p prefix) pageOp(page shelf.Page, data []byte, t tail) (Op, error) {
	count := int(page.End - page.First)
	op := Op{
		Key:   p.pageKey(page),
		Value: appendNumbers(make([]byte, 0, numberSize+2*count), uint64(t.appendedWeight)),
		Parts: make([][]byte, count),
	}
	var m shelf.Message
	for i := range op.Parts {
		rest, err := m.Decode(data)
		if err != nil {
			for range count - i {
				op.Value = summary{}.encode(op.Value)
			}
			return op, fmt.Errorf("message %d: %w", page.First+uint64(i), err)
		}
		op.Parts[i] = data[:len(data)-len(rest)]
		op.Value = summarize(&m).encode(op.Value)
		data = rest
	}
	return op, nil
}

// decodePage appends the messages of a stored page to dst.
func (p prefix) decodePage(dst []shelf.Message, item Item) ([]shelf.Message, error) {
	page := p.parsePageKey(item.Key)
	summaries := item.Value[numberSize:]
	for i, part := range item.Parts {
		var s summary
		s, summaries = nextSummary(summaries)
		dst = append(dst, shelf.Message{Number: page.First + uint64(i), Page: page})
		if err := s.decode(&dst[len(dst)-1], part); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// decodeIndexed returns a message of the due-time index.
func (p prefix) decodeIndexed(item Item) (shelf.Message, error) {
	m := shelf.Message{Number: numberAt(p.afterTag(item.Key), 0), Page: shelf.Page{At: fromNanos(numberAt(item.Value, 0))}}
	s, _ := nextSummary(item.Value[numberSize:])
	err := s.decode(&m, item.Parts[0])
	return m, err
}
