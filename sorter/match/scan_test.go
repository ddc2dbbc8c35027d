package match

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
)

// A fakeSource is a message in memory. An empty header counts as absent.
type fakeSource struct {
	headers map[string]string
	payload []byte
}

func (s *fakeSource) Header(name string) []byte {
	if s.headers[name] == "" {
		return nil
	}
	return []byte(s.headers[name])
}

func (s *fakeSource) Prefix(n int) []byte   { return s.payload[:min(n, len(s.payload))] }
func (s *fakeSource) Whole() ([]byte, bool) { return s.payload, true }
func (s *fakeSource) Open() (io.Reader, int64) {
	return bytes.NewReader(s.payload), int64(len(s.payload))
}
func (*fakeSource) Digest() []byte { return nil }

// searchable returns a candidate with a payload, for a table whose rules want some fields.
func searchable(payload []byte, fields ...Field) *Candidate {
	var rules []Rule
	for _, f := range fields {
		key, _ := f.Compile()
		rules = append(rules, Rule{Matcher: &Matcher{}, Wanted: []*Locator{key}})
	}
	return &Candidate{Source: &fakeSource{payload: payload}, tableFields: &NewTable(rules).fields}
}

func valueOf(c *Candidate, f Field) string {
	l, _ := f.Compile()
	return string(c.Value(l))
}

func drawJSON(t *rapid.T, depth int) any {
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case depth == 3 || depth > 0 && kind > 1:
		members := rapid.SampledFrom([]string{"a", "b", `"`, "<"})
		return rapid.MapOfN(members, rapid.Custom(func(t *rapid.T) any { return drawJSON(t, depth-1) }), 0, 4).Draw(t, "object")
	case depth > 0 && kind == 1:
		return []any{drawJSON(t, depth-1), drawJSON(t, depth-1)}
	}
	return rapid.SampledFrom([]any{nil, true, 7, -1.5e30, "", "x", `}"]`, `{[\`, "é\n<"}).Draw(t, "scalar")
}

func TestAPassFindsWhatALookUpInMemoryDoes(t *testing.T) {
	t.Parallel()
	paths := []string{"a", "b", `"`, "<", "a.a", "a.b", "b.<", "a.b.a"}
	rapid.Check(t, func(t *rapid.T) {
		document, _ := json.MarshalIndent(drawJSON(t, 3), "", rapid.SampledFrom([]string{"", " "}).Draw(t, "indent"))
		if rapid.Bool().Draw(t, "compact") {
			document = bytes.ReplaceAll(document, []byte("\n"), nil)
		}
		var fields []Field
		for _, path := range paths[rapid.IntRange(0, 3).Draw(t, "paths that no flow names"):] {
			fields = append(fields, Field{JSON: path})
		}
		c := searchable(append([]byte(byteOrderMark), document...), fields...)
		for _, path := range rapid.Permutation(paths).Draw(t, "order") {
			got, want := c.scan(jsonPath(path)), lookUp(document, jsonPath(path))
			if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
				t.Fatalf("%s in %s: got %q, want %q", path, document, got, want)
			}
		}
	})
}

func TestAPassCutsLongStrings(t *testing.T) {
	t.Parallel()
	for _, unit := range []string{`x`, `\"`, `\\`, `\\\"`, `\u0041`} {
		for shift := range 4 {
			long := strings.Repeat("x", shift) + strings.Repeat(unit, 50_000)
			c := searchable([]byte(`{"w": "`+long+`", "id": "7`+long+`", "z": 1}`), Field{JSON: "id"}, Field{JSON: "z"})
			id := c.scan(jsonPath("id"))
			if !bytes.HasPrefix(id, []byte("7")) || len(id) <= MaxName || len(id) > 2*longValue || string(c.scan(jsonPath("z"))) != "1" {
				t.Errorf("%d x and many %s: got id %.9q in %d bytes", shift, unit, id, len(id))
			}
		}
	}
}

func protoBytes(number protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
}

func TestOnePassServesPathsThatOverlap(t *testing.T) {
	t.Parallel()
	const five = "\x18\x05" // field 3
	message := protoBytes(9, strings.Repeat("w", 2*earlyBytes)) +
		protoBytes(1, protoBytes(1, "x"), protoBytes(2, five)) +
		protoBytes(1, protoBytes(2, "value first"), protoBytes(1, "y")) +
		protoBytes(1, protoBytes(2, "no key")) +
		protoBytes(2, "\xff is no message") + protoBytes(2, five)
	values := map[string]string{
		"1.1": "x", "1[x]": five, "1[x].3": "5", "1[y]": "value first", "1[0]": "no key", "1[z]": "",
		"2": "\xff is no message", "2.3": "5", "2.4": "", "4": "",
	}
	var fields []Field
	for _, path := range slices.Sorted(maps.Keys(values)) {
		fields = append(fields, Field{Proto: path})
	}
	payload := []byte(message)
	c := searchable(payload, fields...)
	for _, f := range fields {
		if got := valueOf(c, f); got != values[f.Proto] {
			t.Errorf("%s: got %q, want %q", f.Proto, got, values[f.Proto])
		}
		clear(payload) // so that a second pass would find nothing
	}
}

// Whatever comes before it, a well-formed field is found, and nothing makes a pass panic.
func FuzzScanners(f *testing.F) {
	f.Add([]byte(`{"a":[{"b":"\""}]}`))
	f.Add([]byte("\x12\x04\x0a\x02hi"))
	f.Fuzz(func(t *testing.T, data []byte) {
		fields := []Field{{Proto: "2.1"}, {Proto: "1.7"}, {Proto: "1[hi].1"}, {Proto: "2[hi]"}}
		c := searchable(data, fields...)
		c.scan(jsonPath("a.b"))
		for _, f := range fields {
			valueOf(c, f)
		}

		message := protoBytes(1, string(data)) + protoBytes(2, "\x10\x05") + protoBytes(2, protoBytes(1, "train"))
		c = searchable([]byte(message), fields...)
		if got := valueOf(c, fields[0]); got != "train" {
			t.Errorf("found %q", got)
		}
	})
}
