package relay

import (
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/match"
)

// What the relay does on real sockets is tested through package flow.

// A fakeDevice is present until it is told to leave.
type fakeDevice struct {
	Device
	left   bool
	checks int // one for each searchStep that is read
}

func (d *fakeDevice) Present() bool {
	d.checks++
	return !d.left
}

const packedSteps = 8

var early, late, absent = match.Field{JSON: "early"}, match.Field{JSON: "late"}, match.Field{JSON: "absent"}

// packedRequest returns a request whose small body unpacks to a large one. Its flows look for early, late and absent.
func packedRequest() (*Request, *fakeDevice) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(`{"early": 1, "w": "` + strings.Repeat("0", packedSteps*searchStep) + `", "late": 2}`))
	_ = w.Close()

	device := &fakeDevice{}
	r := &Request{Lines: wire.Lines("POST / HTTP/1.1\r\nContent-Encoding: gzip\r\n")}
	r.Init(New(Options{MaxBody: 1 << 30, MaxSpooled: 1 << 30}), &Peer{}, device)
	r.Body.StartLoaded(packed.Bytes())
	var routes []*Route
	for _, f := range []match.Field{early, late, absent} {
		key, _ := f.Compile()
		routes = append(routes, &Route{Matcher: &match.Matcher{}, Key: key})
	}
	newRouteTable(routes).find(&r.candidate)
	return r, device
}

func valueOf(r *Request, f match.Field) string {
	l, _ := f.Compile()
	return string(r.candidate.Value(l))
}

func TestABodyIsUnpackedOnceAndOnlyAsFarAsNeeded(t *testing.T) {
	t.Parallel()
	r, device := packedRequest()
	if got := valueOf(r, early); got != "1" || device.checks != 0 {
		t.Errorf("found %q in %d steps", got, device.checks)
	}
	got := [...]string{valueOf(r, late), valueOf(r, absent), valueOf(r, late)}
	if got != [...]string{"2", "", "2"} || device.checks != packedSteps || r.relay.space.Spooled() != 0 {
		t.Errorf("found %q in %d steps, with %d bytes on disk", got, device.checks, r.relay.space.Spooled())
	}
}

func TestASearchEndsWhenNobodyWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*Request, *fakeDevice){
		"the device left":  func(_ *Request, d *fakeDevice) { d.left = true },
		"the relay closes": func(r *Request, _ *fakeDevice) { r.relay.BeginClosing() },
	} {
		r, device := packedRequest()
		end(r, device)
		if got := valueOf(r, late); got != "" || !errors.Is(r.Body.Err(), errSearchStopped) || device.checks > 1 {
			t.Errorf("%s: found %q in %d steps, with the error %v", name, got, device.checks, r.Body.Err())
		}
	}
}
