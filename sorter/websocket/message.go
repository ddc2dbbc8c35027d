package websocket

import (
	"bytes"
	"compress/flate"
	"io"
	"iter"
	"sync"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsflate"
)

// A message is a device's text or binary message.
type message struct {
	// frames has the message's frames as they came, except that their payloads are unmasked until seal.
	frames []byte
	// size is that of all the payloads.
	size int64

	text, compressed, fragmented bool
}

// fragments yields the header and the payload of each frame.
func (m *message) fragments() iter.Seq2[ws.Header, []byte] {
	return func(yield func(ws.Header, []byte) bool) {
		var scratch [ws.MaxHeaderSize]byte
		for rest := m.frames; len(rest) > 0; {
			h, _ := ws.ReadHeaderBuffer(bytes.NewReader(rest), scratch[:]) // the header has been read once before
			start := ws.HeaderSize(h)
			end := start + int(h.Length)
			if !yield(h, rest[start:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// payload returns the message's fragments, joined but not decompressed. It copies them only if there are several.
func (m *message) payload() []byte {
	if !m.fragmented {
		return m.frames[len(m.frames)-int(m.size):]
	}
	joined := make([]byte, 0, m.size)
	for _, part := range m.fragments() {
		joined = append(joined, part...)
	}
	return joined
}

// seal masks the payloads again, and returns the message as the device sent it.
func (m *message) seal() []byte {
	for h, part := range m.fragments() {
		ws.Cipher(part, h.Mask, 0)
	}
	return m.frames
}

// inflaters has decompressors, each of which takes 40 KB. A connection has one only while a message is matched.
var inflaters = sync.Pool{New: func() any { return &inflater{flate: flate.NewReader(nil)} }}

// An inflater reads messages, one at a time.
type inflater struct{ flate io.ReadCloser }

// newInflater returns an inflater, which the caller must release.
func newInflater() *inflater { return inflaters.Get().(*inflater) }

// open returns a reader of what a message says. It ends the use of the last reader.
func (i *inflater) open(m *message) io.Reader {
	payload := bytes.NewReader(m.payload())
	if !m.compressed {
		return payload
	}
	return wsflate.NewReader(payload, func(in io.Reader) wsflate.Decompressor {
		_ = i.flate.(flate.Resetter).Reset(in, nil) // this never fails
		return i.flate
	})
}

// release drops the inflater's reference to the last message, and ends its use.
func (i *inflater) release() {
	_ = i.flate.(flate.Resetter).Reset(bytes.NewReader(nil), nil) // this never fails
	inflaters.Put(i)
}
