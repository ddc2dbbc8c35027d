package websocket

import (
	"bufio"
	"errors"
	"io"
	"time"

	"github.com/gobwas/ws"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
)

// carryDown passes on the server's frames until it hangs up, and then ends the connection to the device.
func (r *relay) carryDown() {
	var down *link.Transfer
	if r.Link != nil {
		down = &r.Link.Down
	}
	_ = link.WriteOver(down, deviceWriter{r.device}, r.writeDown) // any end is passed on as a close
	time.AfterFunc(lingerTime, r.device.Abort)
	r.device.CloseWrite()
}

func (r *relay) writeDown(device io.Writer) error {
	out := bufio.NewWriter(device)
	in := &frameReader{socket: flushingSocket{r.server, out}, state: r.state(ws.StateClientSide), patient: true}
	var err error
	for err == nil {
		err = r.copyFrame(out, in)
	}
	r.over.Store(true)
	r.feeder.Abandon()
	r.server.Abort()

	if fault, ok := errors.AsType[Fault](err); ok {
		r.noteFault(Fault{ws.StatusInternalServerError, "the upstream has sent a malformed frame: " + fault.Reason})
	}
	betweenFrames := in.left == 0
	if fault := r.fault.Load(); fault != nil && betweenFrames && !r.serverClosed.Load() {
		_ = ws.WriteFrame(out, fault.frame()) // Flush returns the error
	}
	return out.Flush()
}

func (r *relay) copyFrame(out *bufio.Writer, in *frameReader) error {
	h, err := in.next()
	if err != nil {
		return err
	}
	if h.OpCode == ws.OpPing && r.farewell.Load() != nil {
		// The device has said its last, and may have gone. The server must still not hang up on its held messages.
		ping, err := in.control()
		if err == nil {
			r.sendControl(ws.NewPongFrame(ping.Payload))
		}
		return err
	}
	if h.OpCode == ws.OpClose {
		r.serverClosed.Store(true)
		r.feeder.Abandon()
	}

	err = ws.WriteHeader(out, h)
	for err == nil && in.left > 0 {
		var piece []byte
		if piece, err = in.piece(); err == nil {
			_, err = out.Write(piece)
		}
	}
	return err
}

// A flushingSocket flushes a writer before each wait for input.
type flushingSocket struct {
	Socket
	out *bufio.Writer
}

func (s flushingSocket) Receive() ([]byte, error) {
	if err := s.out.Flush(); err != nil {
		return nil, err
	}
	return s.Socket.Receive()
}

// A deviceWriter discards what a device can no longer take. The server must go on being read, because messages may still be on
// their way to it.
type deviceWriter struct{ device Conn }

func (w deviceWriter) Write(p []byte) (int, error) {
	if _, err := w.device.Write(p); wire.IsTimeout(err) {
		w.device.Abort()
	}
	return len(p), nil
}
