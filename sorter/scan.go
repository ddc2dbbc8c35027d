package sorter

import (
	"bufio"
	"bytes"
	"io"
)

// The scanners here and in proto.go find one value behind a model of any size, in little memory.

// longValue is where they cut a string: past any that is accepted as a name.
const longValue = 2 * maxName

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
