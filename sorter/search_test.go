package sorter

import (
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/wire"
)

// A fakeDevice is present until it is told to leave.
type fakeDevice struct {
	*stream
	left bool
}

func (d *fakeDevice) present() bool { return !d.left }

const packedWeights = 8 << 20

// packedRequest returns a request whose small body unpacks to a large one.
func packedRequest(t *testing.T) (*request, *fakeDevice) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(`{"early": 1, "w": "` + strings.Repeat("0", packedWeights) + `", "late": 2}`))
	_ = w.Close()
	device := &fakeDevice{}
	r := &request{
		sorter: New(Options{MaxBody: 1 << 30, MaxSpooled: 1 << 30}), device: device,
		lines: wire.Lines("POST / HTTP/1.1\r\nContent-Encoding: gzip\r\n"),
	}
	r.body = body{request: r, size: int64(packed.Len()), rest: &packed}
	t.Cleanup(r.search.release)
	return r, device
}

func member(r *request, name string) string {
	l, _ := Field{JSON: name}.Compile()
	return string(r.value(l))
}

func TestABodyIsUnpackedOnceAndOnlyAsFarAsNeeded(t *testing.T) {
	t.Parallel()
	r, _ := packedRequest(t)
	if got := member(r, "early"); got != "1" || r.search.unpacked.loaded > packedWeights/8 {
		t.Errorf("found %q in %d bytes", got, r.search.unpacked.loaded)
	}
	if got := member(r, "absent"); got != "" || r.sorter.spooled.Load() < packedWeights {
		t.Errorf("found %q, and %d bytes are counted", got, r.sorter.spooled.Load())
	}
	clear(r.body.inline) // so that unpacking it again would fail
	if got := member(r, "late"); got != "2" {
		t.Errorf("found %q", got)
	}
	r.search.release()
	if counted := r.sorter.spooled.Load(); counted != 0 {
		t.Errorf("%d bytes are still counted", counted)
	}
}

func TestASearchEndsWhenNobodyWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*request, *fakeDevice){
		"the device left":   func(_ *request, d *fakeDevice) { d.left = true },
		"the sorter closes": func(r *request, _ *fakeDevice) { r.sorter.closing.Store(true) },
	} {
		r, device := packedRequest(t)
		end(r, device)
		member(r, "late")
		if !errors.Is(r.body.err, errSearchStopped) || r.search.unpacked.loaded > 2*searchStep {
			t.Errorf("%s: %d bytes were unpacked, with the error %v", name, r.search.unpacked.loaded, r.body.err)
		}
	}
}
