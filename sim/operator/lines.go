package operator

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"
)

// A line is a question or an answer of the protocol in docs/operators.md. They have the same keys,
// so a program may change what it read and print that.
type line struct {
	Round    int             `json:"round"`
	Device   string          `json:"device"`
	Grade    string          `json:"grade"`
	Seed     uint32          `json:"seed"`
	Model    json.RawMessage `json:"model"`
	Rows     []uint32        `json:"rows"`
	Features [][]uint32      `json:"features"`
	Labels   []int           `json:"labels"`
	Update   *lineUpdate     `json:"update"`
	State    string          `json:"state"`
	Out      string          `json:"out"`
	Data     json.RawMessage `json:"data"`
	Error    string          `json:"error"`
}

// A lineUpdate has the indices and deltas of a sparse update, or the path of a dense one.
type lineUpdate struct {
	Update
	Path string `json:"path"`
}

// appendQuestion appends t as one line. The model is left out unless it is given here, and so are paths that are empty.
func appendQuestion(dst []byte, t *Turn, model *Model, state, out string) ([]byte, error) {
	dst = fmt.Appendf(dst, `{"round":%d,"seed":%d`, t.Round, t.Seed)
	dst, _ = appendMember(dst, "grade", t.Grade) // a string cannot fail
	if state != "" {
		dst, _ = appendMember(dst, "state", state)
	}
	if out != "" {
		dst, _ = appendMember(dst, "out", out)
	}
	if model != nil {
		text, err := model.MarshalJSON() // json.Marshal would go over it a second time
		if err != nil {
			return nil, err
		}
		dst = appendRawMember(dst, "model", text)
	}
	return appendResults(appendRows(append(dst, ','), &t.Rows), t)
}

// appendResults ends a line with the device's name, and what operators have made so far.
func appendResults(dst []byte, t *Turn) (_ []byte, err error) {
	dst, err = appendMember(dst, "device", t.Device)
	if err == nil && t.Tensors != "" {
		dst, err = appendMember(dst, "update", map[string]any{"samples": t.Update.Samples, "path": t.Tensors})
	} else if err == nil && t.Update.Samples > 0 {
		u := t.Update
		if len(u.Indices) == 0 { // write [] and not null
			u.Indices, u.Deltas = []uint32{}, []float32{}
		}
		dst, err = appendMember(dst, "update", u)
	}
	if t.Data != nil {
		dst = appendRawMember(dst, "data", t.Data)
	}
	return append(dst, '}'), err
}

// appendMember appends a comma, a key and a value to a JSON object that is still open.
func appendMember(dst []byte, key string, value any) ([]byte, error) {
	text, err := json.Marshal(value)
	return appendRawMember(dst, key, text), err
}

// appendRawMember is appendMember for a value that is already JSON.
func appendRawMember(dst []byte, key string, value []byte) []byte {
	dst = append(dst, `,"`...)
	dst = append(dst, key...)
	dst = append(dst, `":`...)
	return append(dst, value...)
}

// rowsJSON is rows as an object of their own.
type rowsJSON struct{ rows *Rows }

func (r rowsJSON) MarshalJSON() ([]byte, error) {
	return append(appendRows([]byte("{"), r.rows), '}'), nil
}

// UnmarshalJSON ignores the rows of a question that a program repeats in its answer.
func (*rowsJSON) UnmarshalJSON([]byte) error { return nil }

// appendRows appends the member rows, or features and labels. It does without reflection, because rows are most of every question.
func appendRows(dst []byte, rows *Rows) []byte {
	if len(rows.Numbers) > 0 {
		return appendNumbers(append(dst, `"rows":`...), rows.Numbers)
	}
	dst = append(dst, `"features":[`...)
	for i := range rows.Len() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendNumbers(dst, rows.Row(i))
	}
	return appendNumbers(append(dst, `],"labels":`...), rows.Labels)
}

func appendNumbers[T uint8 | uint32](dst []byte, numbers []T) []byte {
	dst = append(dst, '[')
	for i, n := range numbers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendUint(dst, uint64(n), 10)
	}
	return append(dst, ']')
}

func decodeLine(text []byte, into any) error {
	if !utf8.Valid(text) {
		return errors.New("it is not UTF-8")
	}
	return DecodeJSON(text, into)
}

// notAnAnswer explains a line that could not be decoded.
func notAnAnswer(text []byte, cause error) error {
	hint := "logs belong on standard error"
	if bytes.HasPrefix(text, []byte("{")) {
		hint = "an answer is one line of JSON, with finite numbers"
	}
	return fmt.Errorf("it printed %.80q, which is not an answer (%w); %s", text, cause, hint)
}

// replace overwrites the turn's rows, update and data with those that the line gives.
func (l *line) replace(t *Turn) error {
	if l.Rows != nil {
		t.Rows.Numbers = append(t.Rows.Numbers[:0], l.Rows...)
	}
	if l.Labels != nil {
		t.Rows.Labels = t.Rows.Labels[:0]
		for _, label := range l.Labels {
			if label != 0 && label != 1 {
				return fmt.Errorf("a label is 0 or 1, not %d", label)
			}
			t.Rows.Labels = append(t.Rows.Labels, uint8(label))
		}
	}
	if l.Features != nil {
		t.Rows.Features = t.Rows.Features[:0]
		if len(l.Features) > 0 {
			t.Rows.Width = len(l.Features[0])
		}
		for _, row := range l.Features {
			if len(row) != t.Rows.Width {
				return fmt.Errorf("one row has %d features, and another %d", t.Rows.Width, len(row))
			}
			t.Rows.Features = append(t.Rows.Features, row...)
		}
	}
	if len(t.Rows.Features) != len(t.Rows.Labels)*t.Rows.Width {
		return fmt.Errorf("there are %d labels, and not as many rows of features", len(t.Rows.Labels))
	}
	if l.Update != nil {
		t.Update = l.Update.Update
	}
	if l.Data != nil {
		t.Data = l.Data
		if string(l.Data) == "null" {
			t.Data = nil
		}
	}
	return nil
}
