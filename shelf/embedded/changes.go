package embedded

import (
	"encoding/binary"
	"errors"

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

func (c change) addTo(b *pebble.Batch) error {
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
