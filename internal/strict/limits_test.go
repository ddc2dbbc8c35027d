package strict_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/strict"
)

func TestNoShapeOfDocumentCostsMuchMemory(t *testing.T) {
	const size, most = 1 << 20, 128 << 20
	for _, unit := range []string{
		"[", "]", "{", "}", "1,", "- ", "-\n", "? ", "a: ", "\n", "#\n", "''", `""`, "&a ", "*a ", "!", "%", "@", "`",
		"<", "<<: ", "|\n", "---\n", "\t", " ", "x",
	} {
		for _, start := range []string{"", "listen: [", "listen: |\n x"} {
			data := []byte(start + strings.Repeat(unit, size/len(unit)))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := strict.Decode("", data, new(file))
			runtime.ReadMemStats(&after)
			spent := after.TotalAlloc - before.TotalAlloc
			if spent > most {
				t.Errorf("%q and then many of %q cost %d MiB (error: %.80v)", start, unit, spent>>20, err)
			}
		}
	}
}

func TestEachLimitIsNamed(t *testing.T) {
	keys := func(prefix string, n int) string {
		return lines(n, func(i int) string { return fmt.Sprintf(`"%s%d": 1,`, prefix, i) })
	}
	for text, want := range map[string]string{
		"a: [" + strings.Repeat("1,", 100_000) + "]": "1: more lines and punctuation marks than the limit of 100000",
		"[" + strings.Repeat("1,", 100_000) + "1]":   "1: more keys and values than the limit of 100000",
		"a: |\n x" + strings.Repeat("\n", 66):        "67: more blank lines in a row than the limit of 64",
		"a: " + strings.Repeat("<", 65):              "1: more < signs in a row than the limit of 64",
		"{" + keys("a", 1000) + `"b": 1}`:            "1001: more keys in one place than the limit of 1000",
		`{"` + strings.Repeat("k", 513) + `": 1}`:    "limit of 512 bytes",

		"<<: [{" + keys("a", 600) + "}, {" + keys("b", 600) + "}]": "limit of 1000",
	} {
		if _, err := strict.Decode("", []byte(text), new(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestALargeFileHasAHigherLimit(t *testing.T) {
	const flow = "- {id: a, methods: [POST], headers: {a: b}, batches: [1]}\n"
	var got file
	_, err := strict.DecodeLarge("", []byte("flows:\n"+strings.Repeat(flow, 10_000)), &got)
	if err != nil || len(got.Flows) != 10_000 {
		t.Errorf("got %d flows (error: %v)", len(got.Flows), err)
	}
	for size, want := range map[int]string{1_000_000: "limit of 500000", 8_000_000: "limit of 1000000"} {
		_, err := strict.DecodeLarge("", []byte(strings.Repeat("[", size)), &got)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
