package visit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"text/template"
	"time"
)

// Values are what a template can use. The random ones depend only on the seed and Seq.
type Values struct {
	Seq    uint64 // the message's number in the test, from 0
	Round  int    // from 1
	Device string // the device's number from 0, or its name in the availability

	source rand.PCG
	random *rand.Rand
}

// reset gives v the values of one message, and seeds its random ones.
func (v *Values) reset(t *requestTemplate, number uint64, round int) {
	if v.random == nil {
		v.random = rand.New(&v.source)
	}
	v.Seq = number + t.generator.test.FirstVisit
	v.Round = round + 1
	v.Device = string(t.generator.appendDevice(nil, number))
	// Neighbouring seeds give similar first draws, so the source is seeded again from its own output.
	v.source.Seed(uint64(t.seed), number)
	v.source.Seed(v.source.Uint64(), v.source.Uint64())
}

// Int is a whole number from lo to hi, both included.
func (v *Values) Int(lo, hi int64) (int64, error) {
	if hi-lo+1 <= 0 {
		return 0, fmt.Errorf("there are no numbers from %d to %d, or too many", lo, hi)
	}
	return lo + v.random.Int64N(hi-lo+1), nil
}

// Float is a number from 0 up to 1.
func (v *Values) Float() float64 { return v.random.Float64() }

// Normal is a draw from the bell curve.
func (v *Values) Normal(mean, sd float64) float64 { return mean + sd*v.random.NormFloat64() }

// Hex is n hexadecimal digits.
func (v *Values) Hex(n int) (string, error) {
	if n < 0 || n > 1<<24 {
		return "", errors.New("the number of digits must be from 0 to 16,777,216")
	}
	digits := make([]byte, n)
	for i := range digits {
		digits[i] = "0123456789abcdef"[v.random.Uint32()%16]
	}
	return string(digits), nil
}

// UUID is a random UUID, of version 4.
func (v *Values) UUID() string {
	h, _ := v.Hex(30)
	return h[:8] + "-" + h[8:12] + "-4" + h[12:15] + "-" + string("89ab"[v.random.IntN(4)]) + h[15:18] + "-" + h[18:]
}

// Pick is one of its arguments.
func (v *Values) Pick(first any, others ...any) any {
	if i := v.random.IntN(len(others) + 1); i > 0 {
		return others[i-1]
	}
	return first
}

// Time is now.
func (*Values) Time() time.Time { return time.Now().UTC() }

var functions = template.FuncMap{"json": func(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return string(encoded), err
}}

// A text is a template, or bytes that never change.
type text struct {
	literal  []byte
	template *template.Template
	// parts, if not nil, write what the template would, but faster.
	parts []part
}

func literal(s string) *text { return &text{literal: []byte(s)} }

func parseText(name, source string) (*text, error) {
	if !strings.Contains(source, "{{") {
		return literal(source), nil
	}
	t, err := template.New(name).Funcs(functions).Parse(source)
	if err != nil {
		return nil, err
	}
	if t.Execute(io.Discard, &Values{random: rand.New(new(rand.PCG))}) != nil {
		// The trial's values may be at fault. If a message's own values fail too, render reports that.
		return &text{template: t}, nil
	}
	return &text{template: t, parts: directParts(t.Root)}, nil
}

func (t *text) varies() bool { return t.template != nil }

// render fills the template in. The result is valid until scratch is used again.
func (t *text) render(scratch *bytes.Buffer, v *Values) ([]byte, error) {
	if !t.varies() {
		return t.literal, nil
	}
	scratch.Reset()
	if t.parts != nil {
		for _, write := range t.parts {
			write(scratch, v)
		}
		return scratch.Bytes(), nil
	}
	if err := t.template.Execute(scratch, v); err != nil {
		const known = ".Seq, .Round, .Device, .Int LO HI, .Float, .Normal MEAN SD, .Hex N, .UUID, .Pick A B …, and .Time"
		return nil, fmt.Errorf("%w (there are %s)", err, known)
	}
	return scratch.Bytes(), nil
}

// escapeAll makes text safe both in a path and in a query.
func escapeAll(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// appendTarget escapes what cannot stand in a request's first line, as a browser would.
func appendTarget(dst, target []byte) []byte {
	for _, c := range target {
		if c <= ' ' || c >= 0x7f || c == '#' {
			dst = fmt.Appendf(dst, "%%%02X", c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}
