package sorter

import (
	"bufio"
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestSkeletonKeepsOnlyThePath(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{}`:                                        ``,
		`{"a": 1, "m": {"id": "x"}, "z": 2}`:        `{"m":{"id":"x"}}`,
		`{"a": [1, {"m": 3}], "m": {"id": 4}}`:      `{"m":{"id":4}}`,
		`{"a": {"b": "}\"]"}, "m": {"id": "{[\\"}}`: `{"m":{"id":"{[\\"}}`,
		`{"id": 1, "m": {"x": {"id": 2}, "id":3}}`:  `{"m":{"id":3}}`,
		`{"m": {"x": 1}, "id": 2}`:                  ``,
	} {
		if got := string(skeleton(strings.NewReader(text), []string{"m", "id"})); got != want {
			t.Errorf("skeleton(%s) = %s, want %s", text, got, want)
		}
	}
}

func TestSkeletonCutsLongStringsBetweenEscapes(t *testing.T) {
	t.Parallel()
	for _, unit := range []string{`x`, `\"`, `\\`, `\\\"`} {
		for shift := range 4 {
			long := strings.Repeat("x", shift) + strings.Repeat(unit, 5000)
			short := skeleton(strings.NewReader(`{"w": "`+long+`", "id": "7`+long+`"}`), []string{"id"})
			var got struct{ ID string }
			if err := json.Unmarshal(short, &got); err != nil || !strings.HasPrefix(got.ID, "7") || len(short) > 3000 {
				t.Errorf("%d x and many %s: got id %.9q in %d bytes (error: %v)", shift, unit, got.ID, len(short), err)
			}
		}
	}
}

// Whatever comes before it, a well-formed field is found, and nothing makes the scanners panic.
func FuzzScanners(f *testing.F) {
	f.Add([]byte(`{"a":[{"b":"\""}]}`))
	f.Add([]byte("\x12\x04\x0a\x02hi"))
	f.Fuzz(func(t *testing.T, data []byte) {
		path := []protoStep{{number: 2}, {number: 1}}
		skeleton(bytes.NewReader(data), []string{"a", "b"})
		findProto(bufio.NewReader(bytes.NewReader(data)), 1<<30, path)
		findProto(bufio.NewReader(bytes.NewReader(data)), 1<<30, []protoStep{{number: 2, isMap: true, key: "hi"}})

		message := protowire.AppendBytes([]byte{0x0a}, data)                            // field 1
		message = protowire.AppendBytes(append(message, 0x12), []byte("\x10\x05"))      // field 2, without 2.1
		message = protowire.AppendBytes(append(message, 0x12), []byte("\x0a\x05train")) // field 2, with it
		if got := findProto(bufio.NewReader(bytes.NewReader(message)), 1<<30, path); string(got) != "train" {
			t.Errorf("found %q", got)
		}
	})
}
