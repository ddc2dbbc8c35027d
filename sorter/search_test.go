package sorter

import (
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"
)

// A fakeDevice is present until it is told to leave.
type fakeDevice struct {
	*stream
	left   bool
	checks int // one for each searchStep that is read
}

func (d *fakeDevice) present() bool {
	d.checks++
	return !d.left
}

const packedSteps = 8

var early, late, absent = Field{JSON: "early"}, Field{JSON: "late"}, Field{JSON: "absent"}

// packedRequest returns a request whose small body unpacks to a large one.
func packedRequest() (*request, *fakeDevice) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(`{"early": 1, "w": "` + strings.Repeat("0", packedSteps*searchStep) + `", "late": 2}`))
	_ = w.Close()
	return searchable(packed.Bytes(), "Content-Encoding: gzip\r\n", early, late, absent)
}

func valueOf(r *request, f Field) string {
	l, _ := f.Compile()
	return string(r.value(l))
}

func TestABodyIsUnpackedOnceAndOnlyAsFarAsNeeded(t *testing.T) {
	t.Parallel()
	r, device := packedRequest()
	if got := valueOf(r, early); got != "1" || device.checks != 0 {
		t.Errorf("found %q in %d steps", got, device.checks)
	}
	got := [...]string{valueOf(r, late), valueOf(r, absent), valueOf(r, late)}
	if got != [...]string{"2", "", "2"} || device.checks != packedSteps || r.sorter.spooled.Load() != 0 {
		t.Errorf("found %q in %d steps, with %d bytes on disk", got, device.checks, r.sorter.spooled.Load())
	}
}

func TestASearchEndsWhenNobodyWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*request, *fakeDevice){
		"the device left":   func(_ *request, d *fakeDevice) { d.left = true },
		"the sorter closes": func(r *request, _ *fakeDevice) { r.sorter.closing.Store(true) },
	} {
		r, device := packedRequest()
		end(r, device)
		if got := valueOf(r, late); got != "" || !errors.Is(r.body.err, errSearchStopped) || device.checks > 1 {
			t.Errorf("%s: found %q in %d steps, with the error %v", name, got, device.checks, r.body.err)
		}
	}
}
