package match

import (
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of a map's entry.
const mapKey, mapValue = 1, 2

var protoStepSyntax = regexp.MustCompile(`^(\d+)(\[[^\]]*\])?(?:\.|$)`)

// parseProtoPath reads a path such as 2.1.8, or 1[name].3 for the entry of a map.
func parseProtoPath(text string) (fieldPath, error) {
	path := fieldPath{format: protoFormat}
	rest := text
	for {
		parts := protoStepSyntax.FindStringSubmatch(rest)
		if parts == nil {
			break
		}
		number, err := strconv.ParseInt(parts[1], 10, 32)
		if err != nil || !protowire.Number(number).IsValid() {
			break
		}
		key := parts[2]
		path.steps = append(path.steps, step{number: protowire.Number(number), isMap: key != ""})
		if key != "" {
			path.steps = append(path.steps, step{key: key[1 : len(key)-1]})
		}
		path.name += fmt.Sprint(".", number, key)
		rest = rest[len(parts[0]):]
		if rest == "" && !strings.HasSuffix(text, ".") {
			return path, nil
		}
	}
	return fieldPath{}, fmt.Errorf("%q is not a path of field numbers, such as 2.1.8, or 1[name].2 for a map's entry", text)
}

// ProtoNumbers reads a path of field numbers that leads through no map.
func ProtoNumbers(text string) (numbers []protowire.Number, err error) {
	path, err := parseProtoPath(text)
	for _, s := range path.steps {
		if s.isMap {
			return nil, fmt.Errorf("%q leads into a map, which cannot be written", text)
		}
		numbers = append(numbers, s.number)
	}
	return numbers, err
}

// A protoField is a field's tag and what directly follows it.
type protoField struct {
	number protowire.Number
	scalar uint64
	// length is the size of the string or message that comes next, or -1 if the field is a number.
	length int64
}

// maxProtoField is the most bytes that a protoField takes on the wire.
const maxProtoField = 2 * binary.MaxVarintLen64

// consumeProtoField returns the field at the start of data and its size, which is negative if it is malformed.
func consumeProtoField(data []byte) (protoField, int) {
	number, kind, tagSize := protowire.ConsumeTag(data)
	if tagSize < 0 {
		return protoField{}, -1
	}
	f := protoField{number: number, length: -1}
	size := -1
	switch kind {
	case protowire.VarintType, protowire.BytesType:
		f.scalar, size = protowire.ConsumeVarint(data[tagSize:])
	case protowire.Fixed64Type:
		f.scalar, size = protowire.ConsumeFixed64(data[tagSize:])
	case protowire.Fixed32Type:
		var short uint32
		short, size = protowire.ConsumeFixed32(data[tagSize:])
		f.scalar = uint64(short)
	}
	if kind == protowire.BytesType {
		f.length = int64(min(f.scalar, math.MaxInt64))
	}
	if size < 0 {
		return f, -1
	}
	return f, tagSize + size
}

// text returns the field's value: a number in decimal, or else a copy of its contents, with which following begins.
func (f protoField) text(following []byte) []byte {
	if f.length < 0 {
		return strconv.AppendUint(nil, f.scalar, 10)
	}
	return append([]byte{}, following[:min(f.length, longValue, int64(len(following)))]...)
}

// protoMessage reads a message of size bytes, and reports whether the pass should go on. The parents are the
// nodes that stand for this message.
func (p *pass) protoMessage(size int64, parents []*fieldNode) bool {
	for size > 0 && !p.done() {
		next, _ := p.in.Peek(int(min(size, maxProtoField)))
		f, fieldSize := consumeProtoField(next)
		if fieldSize < 0 || f.length > size-int64(fieldSize) {
			return p.skip(size) // these bytes are a string, or a malformed message
		}
		_, _ = p.in.Discard(fieldSize)
		size -= int64(fieldSize) + max(f.length, 0)

		var goOn bool
		inner := p.visit(f, parents)
		if len(inner) > 0 && f.length > 0 {
			goOn = p.protoMessage(f.length, inner)
		} else {
			goOn = p.skip(f.length)
		}
		if !goOn {
			return false
		}
	}
	return !p.done()
}

// skip passes over some bytes, unless the pass is done, and reports whether it should go on.
func (p *pass) skip(size int64) bool {
	if p.done() || size > math.MaxInt32 { // no message is so long, so this is the rest of the payload
		return false
	}
	_, err := p.in.Discard(int(max(size, 0)))
	return err == nil
}

// visit records the value of a field whose contents come next, and returns the nodes that lead into it.
func (p *pass) visit(f protoField, parents []*fieldNode) (inner []*fieldNode) {
	for _, parent := range parents {
		if n := parent.children[step{number: f.number}]; n != nil {
			if p.wants(n) {
				p.record(n, f.text(p.peek(min(f.length, longValue))))
			}
			if n.children != nil {
				inner = append(inner, n)
			}
		}
		if entries := parent.children[step{number: f.number, isMap: true}]; entries != nil && f.length >= 0 {
			for _, key := range entryKeys(p.peek(f.length)) {
				if value := entries.children[step{key: key}]; value != nil {
					inner = append(inner, &fieldNode{children: map[step]*fieldNode{{number: mapValue}: value}})
				}
			}
		}
	}
	return inner
}

// peek returns as many of the next size bytes as fit in the buffer.
func (p *pass) peek(size int64) []byte {
	next, _ := p.in.Peek(int(min(max(size, 0), scanBuffer)))
	return next
}

// entryKeys returns the spellings of the key in the start of a map's entry. Encoders write the key before the
// value, but a key behind a short value is found too.
func entryKeys(entry []byte) []string {
	for {
		f, size := consumeProtoField(entry)
		hidesKey := f.number != mapKey && f.length > int64(len(entry)-size)
		switch {
		case size < 0 || hidesKey:
			return []string{"", "0"} // a key at its default value need not be on the wire
		case f.number == mapKey:
			return []string{string(f.text(entry[size:]))}
		}
		entry = entry[size+int(max(f.length, 0)):]
	}
}
