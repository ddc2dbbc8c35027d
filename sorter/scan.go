package sorter

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// The scanners here find one value behind a model of any size, in little memory.

// longValue is where they cut a string: past any that is accepted as a name.
const longValue = 2 * maxName

// findProto returns the first value at a path in the next size bytes of a protobuf message, or nil.
// Strings and bytes come as they are, and numbers in decimal.
func findProto(in *bufio.Reader, size int64, path []protowire.Number) []byte {
	for size > 0 {
		next, _ := in.Peek(int(min(size, 2*binary.MaxVarintLen64)))
		number, kind, tagLength := protowire.ConsumeTag(next)
		if tagLength < 0 {
			return nil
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
			return nil
		}
		_, _ = in.Discard(tagLength + valueLength)
		size -= int64(tagLength + valueLength)

		wanted := number == path[0]
		switch {
		case kind != protowire.BytesType && wanted && len(path) == 1:
			return strconv.AppendUint(nil, value, 10)
		case kind != protowire.BytesType:
			continue
		case value > uint64(size):
			return nil
		case wanted && len(path) == 1:
			text, _ := in.Peek(int(min(value, longValue)))
			return append([]byte{}, text...)
		}
		size -= int64(value)
		content := &io.LimitedReader{R: in, N: int64(value)}
		if wanted {
			if found := findProto(bufio.NewReaderSize(content, longValue), content.N, path[1:]); found != nil {
				return found
			}
		}
		_, _ = in.Discard(int(content.N)) // if the message is cut short, the next tag is missing
	}
	return nil
}

// skeleton shrinks a JSON object to the members on a path, with long strings cut.
func skeleton(r io.Reader, path []string) []byte {
	var (
		out               []byte
		starts            []int // in out, of the present member of each open object on the path
		aside, length     int   // depth within a value that is off the path; of a string so far
		inString, escaped bool
	)
	onPath := func() bool {
		depth := len(starts)
		return depth == 0 || depth <= len(path) && bytes.HasPrefix(out[starts[depth-1]:], []byte(`"`+path[depth-1]+`":`))
	}
	for in := bufio.NewReaderSize(r, 64<<10); len(out) < 64*longValue; {
		b, err := in.ReadByte()
		switch {
		case err != nil:
			return out
		case inString:
			length++
			inString, escaped = escaped || b != '"', !escaped && b == '\\'
			if length == longValue && escaped {
				length-- // do not cut an escape in half
			}
			if length > longValue && inString {
				continue
			}
		case b == '"':
			inString, length = true, 0
		case b == '[' || b == '{' && (aside > 0 || !onPath()):
			aside++
		case aside > 0 && (b == ']' || b == '}'):
			aside--
			continue
		case aside > 0 || b <= ' ':
			continue
		case b == '{':
			starts = append(starts, len(out)+1)
		case (b == ',' || b == '}') && len(starts) > 0:
			if onPath() {
				return append(out, bytes.Repeat([]byte("}"), len(starts))...)
			}
			if b == '}' {
				return nil
			}
			out = out[:starts[len(starts)-1]]
			continue
		}
		if aside == 0 {
			out = append(out, b)
		}
	}
	return nil
}
