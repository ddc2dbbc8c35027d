package strict_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/internal/strict"
)

// typed keeps the text that it was given.
type typed struct{ text string }

func (t typed) MarshalText() ([]byte, error) { return []byte(t.text), nil }

func (t *typed) UnmarshalText(text []byte) error {
	t.text = string(text)
	if t.text == "bad" {
		return errors.New("that is bad")
	}
	return nil
}

type limits struct {
	Body uint8 `json:"body,omitempty"`
}

type file struct {
	limits
	Listen string `json:"listen,omitempty"`
	Flows  []flow `json:"flows,omitempty"`
	Hidden string `json:"-"`
}

type flow struct {
	ID      string            `json:"id,omitempty"`
	Methods []string          `json:"methods,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Batches []int             `json:"batches,omitempty"`
	Seed    *int64            `json:"seed,omitempty"`
	MaxRate float64           `json:"max_rate,omitempty"`
	Manual  bool              `json:"manual,omitempty"`
	Raw     []typed           `json:"raw,omitempty"`
}

func TestDecode(t *testing.T) {
	one := func(f flow) file { return file{Flows: []flow{f}} }
	for name, c := range map[string]struct {
		text string
		want file
	}{
		"empty":        {"# nothing\n", file{}},
		"markers":      {"%YAML 1.2\n---\nlisten: a\n...\n", file{Listen: "a"}},
		"embedded":     {"body: 7", file{limits: limits{7}}},
		"BOM and CRLF": {"\ufefflisten: a\r\n\r\nflows:\r\n- id: b\r\n", file{Listen: "a", Flows: []flow{{ID: "b"}}}},
		"UTF-16":       {"\xff\xfeb\x00o\x00d\x00y\x00:\x00 \x007\x00", file{limits: limits{7}}},
		"letter case":  {"Flows: [{ID: a, MAX_RATE: .5, manual: True}]", one(flow{ID: "a", MaxRate: 0.5, Manual: true})},
		"lone scalars": {"flows: [{methods: POST, batches: 20}]", one(flow{Methods: []string{"POST"}, Batches: []int{20}})},
		"whole numbers": {
			"flows: [{batches: [1e3, 10_000, 2.0, -0], seed: 0}]",
			one(flow{Batches: []int{1000, 10000, 2, 0}, Seed: new(int64(0))}),
		},
		"numbers kept": {
			"flows: [{id: 007, headers: {A: 1.10, 5: no}}]",
			one(flow{ID: "007", Headers: map[string]string{"A": "1.10", "5": "no"}}),
		},
		"text as typed": {
			"flows:\n- raw: [30%, 0x10, 6*pi, 2027-03-14T02:30:00+01:00, -4]",
			one(flow{Raw: []typed{{"30%"}, {"0x10"}, {"6*pi"}, {"2027-03-14T02:30:00+01:00"}, {"-4"}}}),
		},
		"colons": {
			"flows: [{id: a:b, raw: [09:30:00, http://h:80/, 1:2]}]",
			one(flow{ID: "a:b", Raw: []typed{{"09:30:00"}, {"http://h:80/"}, {"1:2"}}}),
		},
		"empty values": {
			"listen:\nflows:\n- id:\n  seed:\n  methods:\n  - a\n- {id: , manual: yes}\nbody:",
			file{Flows: []flow{{Methods: []string{"a"}}, {Manual: true}}},
		},
		"value below":    {"listen:\n  # why\n  a", file{Listen: "a"}},
		"block text":     {"listen: >-\n  a\n  b\nbody: 1", file{Listen: "a b", limits: limits{1}}},
		"empty block":    {"listen: |\nbody: 1", file{limits: limits{1}}},
		"trailing blank": {"listen: a \t\nbody:\t1\t# one\n", file{Listen: "a", limits: limits{1}}},
		"trailing comma": {"flows: [{id: a,},]", one(flow{ID: "a"})},
		"merge": {
			"flows:\n- &a\n  id: a\n  manual: on\n- <<: *a\n  id: b",
			file{Flows: []flow{{ID: "a", Manual: true}, {ID: "b", Manual: true}}},
		},
		"JSON with tabs": {"{\n\t\"flows\": [\n\t\t{\"id\":\"\\ud83d\\ude00\\/\", \"seed\": null}\n\t]\n}", one(flow{ID: "😀/"})},
	} {
		var got file
		if _, err := strict.Decode("f.yaml", []byte(c.text), &got); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestDecodeKeepsWhatIsNotMentioned(t *testing.T) {
	got := file{Listen: "default"}
	if _, err := strict.Decode("", []byte("body: 1"), &got); err != nil || got.Listen != "default" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func lines(n int, line func(i int) string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(line(i) + "\n")
	}
	return b.String()
}

func TestDecodeRefuses(t *testing.T) {
	bomb := "a0: &a0 [x]\n" + lines(40, func(i int) string { return fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]", i+1, i) })
	for _, c := range []struct{ text, want string }{
		{"flows:\n- id: a\n  maxrate: 1", `f.yaml:3: flows[0]: unknown key "maxrate"; did you mean "max_rate"?`},
		{"{\n\"flows\": [\n{\"di\": 1}]}", `f.yaml:3: flows[0]: unknown key "di"`},
		{"hidden: a", `unknown key "hidden"`},
		{"flows:\n- batches:\n  - 1\n  - 1.5", `f.yaml:4: flows[0].batches[1]: expected a whole number, not "1.5"`},
		{"flows:\n- batches:\n  -\n  - 1", `f.yaml:3: flows[0].batches[0]: expected a value`},
		{"flows:\n- raw:\n  - ok\n  - bad", `f.yaml:4: flows[0].raw[1]: that is bad`},
		{"flows: [{raw: [[a]]}]", "expected a single value, not a list"},
		{"flows:\n  id: a", "f.yaml:2: flows: expected a list"},
		{"flows: [{max_rate: .nan}]", "expected a number"},
		{"flows: [{max_rate: 1e999}]", "out of range"},
		{"flows: [{manual: 1}]", "expected true or false"},
		{"flows: [{headers: {a: 1, a: 2}}]", "given twice"},
		{"flows: [{id: normal(t, 0, 1)}]", "put quotes round"},
		{"listen: t < 1 ? 2 : 3", "put quotes round"},
		{"listen: [a]", "expected text, not a list"},
		{"listen: *a", "names no anchor"},
		{"listen: &a [*a]", "names no anchor"},
		{"listen: !!binary aGk=", "has no use here"},
		{"listen: \"a\nbody: 1", "not valid YAML"},
		{"flows:\n\t- id: a", "f.yaml:2: not valid YAML"},
		{"body: 1\nlisten: caf\xe9", "f.yaml:2: this is not UTF-8"},
		{"body: 010", "leading zero"},
		{"body: 0x10", "expected a whole number"},
		{"body: 1\t0", "expected a whole number"},
		{"flows: [{raw: [a: b]}]", "expected a single value"},
		{"body: 256", "out of range"},
		{"body: -1", "out of range"},
		{"body: 1\nBody: 2", `f.yaml:2: key "body" is given twice, first on line 1`},
		{`{"body": 1, "body": 2}`, "given twice"},
		{"body: 1\n---\nbody: 2", "f.yaml:3: a second YAML document"},
		{"body: 1\n---\n---\nbody: 2", "a second YAML document"},
		{`{"body": 1} {"body": 2}`, "not valid YAML"},
		{"hello", "expected keys and values"},
		{strings.Repeat("[", 50_000), "limit of 32"},
		{strings.Repeat("[", 99) + strings.Repeat("]", 99), "limit of 32"},
		{strings.Repeat("- ", 50_000), "limit of 32"},
		{lines(99, func(i int) string { return strings.Repeat(" ", i) + "a:" }), "limit of 32"},
		{lines(2000, func(i int) string { return fmt.Sprint("k", i, ": 1") }), "limit of 1000"},
		{strings.Repeat("k", 600) + ": 1", "limit of 512"},
		{bomb, "limit of 1600000 bytes"},
	} {
		if _, err := strict.Decode("f.yaml", []byte(c.text), new(file)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestFaultsInJSONSayJSON(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"f.json", "{\n\"body\": 1\n\"listen\": \"a\"}", `f.json:3: not valid JSON: invalid character '"' after object key:value pair`},
		{"f.JSON", `{"body": 1 "listen": "a"}`, "f.JSON:1: not valid JSON"},
		{"topology", "\ufeff {\n\"flows\": [\n", "topology:2: not valid JSON: unexpected end"},
		{"f.json", "// mine\n{\"body\": 1}", "f.json:1: not valid JSON"},
		{"f.json", `{"bdy": 1}`, `unknown key "bdy"`},
		{"f.json", "bdy: 1", `unknown key "bdy"`},
		{"f", "{bdy: 1}", `unknown key "bdy"`},
	} {
		if _, err := strict.Decode(c.name, []byte(c.text), new(file)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestLocate(t *testing.T) {
	doc, err := strict.Decode("f.yaml", []byte("listen: a\nflows:\n- id: a\n- id: b\n  Batches: 0\n  headers:\n    a.b: c"), new(file))
	if err != nil {
		t.Fatal(err)
	}
	for path, line := range map[string]int{"batches[0]": 5, "headers.a.b": 7, "headers.x": 6, "absent.deeper": 4} {
		err := doc.Locate(strict.At("flows", strict.At("[1]", strict.At(path, io.EOF))))
		if want := fmt.Sprintf("f.yaml:%d: flows[1].%s: EOF", line, path); err.Error() != want || !errors.Is(err, io.EOF) {
			t.Errorf("got %q, want %q", err, want)
		}
	}
	if doc.Locate(nil) != nil || strict.At("a", nil) != nil {
		t.Error("nil must stay nil")
	}
}

func TestWhatJSONWroteComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := file{Listen: rapid.String().Draw(t, "listen"), Flows: []flow{{
			Seed:    new(rapid.Int64().Draw(t, "seed")),
			MaxRate: rapid.Float64().Draw(t, "rate"),
			Headers: rapid.MapOfN(rapid.String(), rapid.String(), 1, 3).Draw(t, "headers"),
		}}}
		data, _ := json.MarshalIndent(want, "", "\t")
		var got file
		if _, err := strict.Decode("", data, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s came back as %+v, %v", data, got, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add("listen: a\nflows:\n- &a {id: a, batches: [1, 2], headers: {a: b}}\n- <<: *a\n  seed:\n  raw: |\n    x\n")
	f.Add(`{"flows": [{"max_rate": 1e3, "manual": true}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		_, err := strict.Decode("f.yaml", []byte(text), new(file))
		if err != nil && !strings.HasPrefix(err.Error(), "f.yaml") {
			t.Errorf("error without a place: %v", err)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for _, flows := range []int{1000, 10_000} {
		data := []byte("flows:\n" + lines(flows, func(i int) string {
			return fmt.Sprintf("  - id: flow-%d # %s\n    seed:\n    methods: [POST, PUT]\n    max_rate: 700\n    headers:\n",
				i, strings.Repeat("x", 100)) +
				lines(8, func(j int) string { return fmt.Sprintf("      X-Header-%d: \"value\"", j) })
		}))
		b.Run(fmt.Sprint(flows, " flows"), func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if _, err := strict.DecodeLarge("", data, new(file)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
