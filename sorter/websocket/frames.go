// Package websocket is the sorter's adapter for WebSocket. The frames are gobwas/ws's. [Relay] shapes the messages of a
// connection, and a [Pipe] carries the bytes of another protocol.
//
// It serves the deviceflow command, and its names may change in any release.
package websocket

import (
	"bytes"
	"errors"
	"io"

	"github.com/gobwas/ws"

	"github.com/simdc/deviceflow/internal/wire"
)

// A Socket is a connection whose handshake is over. A [wire.Conn] is one.
type Socket interface {
	// Receive returns the bytes that have come. The caller may change them, and they are valid until the next call.
	Receive() ([]byte, error)
	io.WriteCloser
	// Abort closes the socket without blocking.
	Abort()
}

// A Fault is a peer's breach of the protocol or of a limit. It ends the connection.
type Fault struct {
	Code   ws.StatusCode
	Reason string
}

func (f Fault) Error() string { return f.Reason }

// frame returns the Close frame that tells of the fault.
func (f Fault) frame() ws.Frame {
	return ws.NewCloseFrame(ws.NewCloseFrameBody(f.Code, "deviceflow: "+f.Reason))
}

// A frameReader reads a socket frame by frame. It has no buffer of its own.
type frameReader struct {
	socket Socket
	// state says which side reads, and whether a fragmented message is under way.
	state ws.State
	// patient makes every read outlast the socket's time-out. Otherwise only those inside a header or a control frame do.
	patient bool

	// unread is the rest of what the socket has last returned.
	unread []byte
	// header is that of the current frame, of whose payload left bytes are unread.
	header ws.Header
	left   int64
	// scratch is the memory in which a header is parsed.
	scratch [ws.MaxHeaderSize]byte
}

// fill waits until there are unread bytes.
func (r *frameReader) fill(patient bool) (err error) {
	for len(r.unread) == 0 {
		r.unread, err = r.socket.Receive()
		if len(r.unread) == 0 && err != nil && (!patient || !wire.IsTimeout(err)) {
			return err
		}
	}
	return nil
}

// Read reads the socket's bytes as they are.
func (r *frameReader) Read(p []byte) (int, error) {
	if err := r.fill(true); err != nil {
		return 0, err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// next reads and checks the next header. The payload of the frame before must have been read.
func (r *frameReader) next() (ws.Header, error) {
	if err := r.fill(r.patient); err != nil {
		return ws.Header{}, err
	}
	h, err := ws.ReadHeaderBuffer(r, r.scratch[:])
	if err != nil && !errors.Is(err, ws.ErrHeaderLengthMSB) {
		return h, err
	}
	if err == nil {
		err = ws.CheckHeader(h, r.state)
	}
	if err != nil {
		return h, Fault{ws.StatusProtocolError, err.Error()}
	}

	r.header, r.left = h, h.Length
	switch {
	case h.OpCode.IsControl():
	case h.Fin:
		r.state = r.state.Clear(ws.StateFragmented)
	default:
		r.state = r.state.Set(ws.StateFragmented)
	}
	return h, nil
}

// piece returns more of the current payload, unmasked. The bytes are valid until the next read.
func (r *frameReader) piece() ([]byte, error) {
	if err := r.fill(r.patient || r.header.OpCode.IsControl()); err != nil {
		return nil, err
	}
	n := min(r.left, int64(len(r.unread)))
	p := r.unread[:n]
	if r.header.Masked {
		ws.Cipher(p, r.header.Mask, int((r.header.Length-r.left)%4))
	}
	r.unread = r.unread[n:]
	r.left -= n
	return p, nil
}

// control reads the current frame, which is a control frame and so is short. The frame that it returns is unmasked.
func (r *frameReader) control() (ws.Frame, error) {
	var payload []byte
	for r.left > 0 {
		p, err := r.piece()
		if err != nil {
			return ws.Frame{}, err
		}
		payload = append(payload, p...)
	}
	return ws.NewFrame(r.header.OpCode, true, payload), nil
}

// appendFrame appends a frame whose payload is unmasked, and masks the copy if the header says so.
func appendFrame(out []byte, h ws.Header, payload []byte) []byte {
	buffer := bytes.NewBuffer(out)
	_ = ws.WriteHeader(buffer, h) // a Buffer takes everything
	out = append(buffer.Bytes(), payload...)
	if h.Masked {
		ws.Cipher(out[len(out)-len(payload):], h.Mask, 0)
	}
	return out
}

// masked returns h with a new mask, as a frame to a server needs.
func masked(h ws.Header) ws.Header {
	h.Masked, h.Mask = true, ws.NewMask()
	return h
}
