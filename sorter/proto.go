package sorter

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// A protoStep is one field on the way to a value.
type protoStep struct {
	number protowire.Number
	isMap  bool
	key    string // of the map's entry, to whose value the step leads
}

// The fields of a map's entry.
const mapKey, mapValue = 1, 2

var protoStepSyntax = regexp.MustCompile(`^(\d+)(\[[^\]]*\])?(?:\.|$)`)

// parseProtoPath reads a path such as 2.1.8, or 1[name].3 for the entry of a map.
func parseProtoPath(text string) (path []protoStep, err error) {
	for rest := text; ; {
		parts := protoStepSyntax.FindStringSubmatch(rest)
		if parts == nil {
			break
		}
		number, err := strconv.ParseInt(parts[1], 10, 32)
		if err != nil || !protowire.Number(number).IsValid() {
			break
		}
		step := protoStep{number: protowire.Number(number), isMap: parts[2] != ""}
		if step.isMap {
			step.key = parts[2][1 : len(parts[2])-1]
		}
		path, rest = append(path, step), rest[len(parts[0]):]
		if rest == "" && text[len(text)-1] != '.' {
			return path, nil
		}
	}
	return nil, fmt.Errorf("%q is not a path of field numbers, such as 2.1.8, or 1[name].2 for a map's entry", text)
}

// ProtoNumbers reads a path of field numbers that leads through no map.
func ProtoNumbers(text string) (numbers []protowire.Number, err error) {
	path, err := parseProtoPath(text)
	for _, step := range path {
		if step.isMap {
			return nil, fmt.Errorf("%q leads into a map, which cannot be written", text)
		}
		numbers = append(numbers, step.number)
	}
	return numbers, err
}

// A protoField is a field as it is met in a stream.
type protoField struct {
	number  protowire.Number
	scalar  uint64
	content *io.LimitedReader // of a string or a message; nil for a number
}

// eachProtoField visits the fields in the next size bytes, until visit returns false or one is malformed.
func eachProtoField(in *bufio.Reader, size int64, visit func(protoField) bool) {
	for size > 0 {
		next, _ := in.Peek(int(min(size, 2*binary.MaxVarintLen64)))
		number, kind, tagLength := protowire.ConsumeTag(next)
		if tagLength < 0 {
			return
		}
		value, valueLength := uint64(0), -1
		switch kind {
		case protowire.VarintType, protowire.BytesType:
			value, valueLength = protowire.ConsumeVarint(next[tagLength:])
		case protowire.Fixed64Type:
			value, valueLength = protowire.ConsumeFixed64(next[tagLength:])
		case protowire.Fixed32Type:
			var short uint32
			short, valueLength = protowire.ConsumeFixed32(next[tagLength:])
			value = uint64(short)
		}
		if valueLength < 0 {
			return
		}
		_, _ = in.Discard(tagLength + valueLength)
		size -= int64(tagLength + valueLength)

		field := protoField{number: number, scalar: value}
		if kind == protowire.BytesType {
			if value > uint64(size) {
				return
			}
			size -= int64(value)
			field.content = &io.LimitedReader{R: in, N: int64(value)}
		}
		if !visit(field) {
			return
		}
		if field.content != nil {
			_, _ = in.Discard(int(field.content.N)) // if the message is cut short, the next tag is missing
		}
	}
}

// findProto returns the first value at a path in the next size bytes of a protobuf message, or nil.
// Strings and bytes come as they are, and numbers in decimal.
func findProto(in *bufio.Reader, size int64, path []protoStep) (found []byte) {
	eachProtoField(in, size, func(f protoField) bool {
		switch step := path[0]; {
		case f.number != step.number:
		case step.isMap:
			found = f.findInEntry(step.key, path[1:])
		default:
			found = f.find(path[1:])
		}
		return found == nil
	})
	return found
}

// find returns the value at a path within the field, or the field's own for an empty path.
func (f protoField) find(path []protoStep) []byte {
	switch {
	case f.content == nil && len(path) == 0:
		return strconv.AppendUint(nil, f.scalar, 10)
	case f.content == nil:
		return nil
	case len(path) == 0:
		text := make([]byte, min(f.content.N, longValue))
		n, _ := io.ReadFull(f.content, text)
		return text[:n]
	}
	return findProto(f.reader(), f.content.N, path)
}

func (f protoField) reader() *bufio.Reader {
	return bufio.NewReaderSize(f.content, int(min(f.content.N, longValue)))
}

// findInEntry is find within the value of a map's entry, if the entry has this key. Either may come first.
func (f protoField) findInEntry(key string, path []protoStep) []byte {
	if f.content == nil {
		return nil
	}
	var actual, found []byte
	eachProtoField(f.reader(), f.content.N, func(part protoField) bool {
		switch part.number {
		case mapKey:
			actual = part.find(nil)
		case mapValue:
			found = part.find(path)
		}
		return actual == nil || string(actual) == key && found == nil
	})
	// A key at its default value need not be on the wire.
	if string(actual) == key || actual == nil && key == "0" {
		return found
	}
	return nil
}
