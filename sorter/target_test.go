package sorter

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTopLevelEmptiesNestedValues(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{}`:                                 `{}`,
		`{"a": 1, "b": "x"}`:                 `{"a": 1, "b": "x"}`,
		`{"a": [1, [2], {"b": 3}], "c": 4}`:  `{"a": [], "c": 4}`,
		`{"a": {"b": "}\"]"}, "c": "{[\\"}`:  `{"a": {}, "c": "{[\\"}`,
		`{"a": {"task_id": 1}, "task_id":2}`: `{"a": {}, "task_id":2}`,
		`{"a": [1, 2`:                        `{"a": [`,
	} {
		if got := string(topLevel(strings.NewReader(text))); got != want {
			t.Errorf("topLevel(%s) = %s, want %s", text, got, want)
		}
	}
}

func TestTopLevelCutsLongStringsBetweenEscapes(t *testing.T) {
	t.Parallel()
	for _, unit := range []string{`x`, `\"`, `\\`, `\\\"`} {
		for shift := range 4 {
			long := strings.Repeat("x", shift) + strings.Repeat(unit, 5000)
			short := topLevel(strings.NewReader(`{"w": "` + long + `", "id": "7"}`))
			var got struct{ ID string }
			if err := json.Unmarshal(short, &got); err != nil || got.ID != "7" || len(short) > 2000 {
				t.Errorf("%d x and many %s: got id %q in %d bytes (error: %v)", shift, unit, got.ID, len(short), err)
			}
		}
	}
}
