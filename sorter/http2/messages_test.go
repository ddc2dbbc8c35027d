package http2

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/simdc/deviceflow/sorter/pump"
)

// FuzzReadMessage checks that a request is cut into messages which add up to its bytes, or to those before a fault.
func FuzzReadMessage(f *testing.F) {
	f.Add(appendMessage(appendMessage(nil, []byte("\x0a\x05train")), nil))
	f.Add(appendMessage(nil, make([]byte, 40_000)))
	f.Add([]byte("\x01\x00\x00\x00\x03abc\x00\x00"))
	f.Add([]byte("\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, request []byte) {
		const limit = 50_000
		p := pump.New(pump.Options{MaxBuffered: 1 << 30})
		feeder := p.NewFeeder(pump.Origin{}, nil)
		in, rest := iotest.HalfReader(bytes.NewReader(request)), request
		for {
			message, err := readMessage(in, feeder, limit)
			if err != nil {
				if errors.Is(err, io.EOF) != (len(rest) == 0) {
					t.Errorf("got %v with %d bytes left", err, len(rest))
				}
				break
			}
			payload := message[prefixSize:]
			if !bytes.HasPrefix(rest, message) || len(payload) > limit || !bytes.Equal(appendMessage(nil, payload)[1:], message[1:]) {
				t.Fatalf("read %q from %q", message, rest)
			}
			rest = rest[len(message):]
		}
		feeder.Close()
		if p.Counts() != (pump.Counts{}) {
			t.Errorf("the pump is left with %+v", p.Counts())
		}
	})
}
