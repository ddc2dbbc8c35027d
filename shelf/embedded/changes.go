package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// A change is one operation on the index, as a frame records it: a byte for its kind, and then its key and its
// argument, each after its length in four big-endian bytes.
type change struct {
	kind changeKind
	key  []byte
	// argument is the extent and the value of a key that is set, or the end of a range that is deleted.
	argument []byte
}

type changeKind byte

const (
	setKey changeKind = iota + 1
	deleteKey
	deleteRange
)

const lengthSize = 4

// maxChangeSize returns the most that appendChange appends for an operation.
func maxChangeSize(op *local.Op) int {
	return 1 + 2*lengthSize + len(op.Key) + len(op.End) + len(op.Value) + segment.MaxEncodedSize(len(op.Parts)+1)
}

// appendChange appends an operation's change to dst. The extent has the operation's parts.
func appendChange(dst []byte, op *local.Op, extent segment.Extent) []byte {
	var kind changeKind
	switch {
	case op.Value != nil:
		kind = setKey
	case op.End != nil:
		kind = deleteRange
	default:
		kind = deleteKey
	}
	dst = append(dst, byte(kind))
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(op.Key)))
	dst = append(dst, op.Key...)

	dst = binary.BigEndian.AppendUint32(dst, 0)
	start := len(dst)
	if kind == setKey {
		dst = append(extent.Encode(dst), op.Value...)
	} else {
		dst = append(dst, op.End...)
	}
	binary.BigEndian.PutUint32(dst[start-lengthSize:], uint32(len(dst)-start))
	return dst
}

var errBadChange = errors.New("a frame has a change that this version cannot read")

// forEachChange visits the changes that stand end to end in data.
func forEachChange(data []byte, visit func(change) error) error {
	for len(data) > 0 {
		c := change{kind: changeKind(data[0])}
		data = data[1:]
		for _, field := range [...]*[]byte{&c.key, &c.argument} {
			if len(data) < lengthSize || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-lengthSize) {
				return errBadChange
			}
			end := lengthSize + int(binary.BigEndian.Uint32(data))
			*field = data[lengthSize:end]
			data = data[end:]
		}
		if err := visit(c); err != nil {
			return err
		}
	}
	return nil
}

// clipTo narrows a change to a range of keys, and reports whether any of it is left.
func (c *change) clipTo(keys local.Range) bool {
	if c.kind != deleteRange {
		return keys.Contains(c.key)
	}
	if bytes.Compare(c.key, keys.From) < 0 {
		c.key = keys.From
	}
	if bytes.Compare(c.argument, keys.To) > 0 {
		c.argument = keys.To
	}
	return bytes.Compare(c.key, c.argument) < 0
}

func (c *change) addTo(b *pebble.Batch) error {
	switch c.kind {
	case setKey:
		return b.Set(c.key, c.argument, nil)
	case deleteKey:
		return b.Delete(c.key, nil)
	case deleteRange:
		return b.DeleteRange(c.key, c.argument, nil)
	default:
		return errBadChange
	}
}

// A changeSorter adds changes to a batch in the order of their keys, and leaves out each that a later one replaces.
// Pebble takes sorted keys several times faster, and a page that is soon delivered is then never set.
type changeSorter struct {
	// run has the changes since the last deletion of a range, past which no change may move.
	run []numberedChange
}

type numberedChange struct {
	change
	number int
}

func (s *changeSorter) addTo(b *pebble.Batch, changes []byte) error {
	err := forEachChange(changes, func(c change) error {
		if c.kind != deleteRange {
			s.run = append(s.run, numberedChange{change: c, number: len(s.run)})
			return nil
		}
		if err := s.endRun(b); err != nil {
			return err
		}
		return c.addTo(b)
	})
	return errors.Join(err, s.endRun(b))
}

func (s *changeSorter) endRun(b *pebble.Batch) error {
	run := s.run
	s.run = s.run[:0]
	defer clear(run)
	slices.SortFunc(run, func(x, y numberedChange) int {
		if order := bytes.Compare(x.key, y.key); order != 0 {
			return order
		}
		return x.number - y.number
	})
	for i, c := range run {
		if isReplaced := i+1 < len(run) && bytes.Equal(c.key, run[i+1].key); isReplaced {
			continue
		}
		if err := c.addTo(b); err != nil {
			return err
		}
	}
	return nil
}
