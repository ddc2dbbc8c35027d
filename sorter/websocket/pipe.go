package websocket

import (
	"errors"
	"io"
	"net"
	"sync"

	"github.com/gobwas/ws"
)

// A Pipe is a stream of bytes inside binary messages, as MQTT uses WebSocket. It answers pings by itself. One goroutine may
// receive while others write.
type Pipe struct {
	in       frameReader
	toServer bool

	// mu orders the writes, and guards closed.
	mu sync.Mutex
	// closed says that a Close frame has been sent.
	closed bool
}

// NewDevicePipe returns a pipe to a device. The handshake must have agreed on no extension.
func NewDevicePipe(socket Socket) *Pipe {
	return &Pipe{in: frameReader{socket: socket, state: ws.StateServerSide}}
}

// NewServerPipe returns a pipe to a server. The handshake must have agreed on no extension.
func NewServerPipe(socket Socket) *Pipe {
	return &Pipe{in: frameReader{socket: socket, state: ws.StateClientSide}, toServer: true}
}

// Receive returns the next bytes, which are valid until the next call. Its error is io.EOF if the peer has closed the pipe,
// a [Fault] of which the peer has been told, or the socket's. After a time-out, Receive may be called again.
func (p *Pipe) Receive() ([]byte, error) {
	for p.in.left == 0 {
		if err := p.nextFrame(); err != nil {
			if fault, ok := errors.AsType[Fault](err); ok {
				_ = p.send(fault.frame()) // the fault matters more
			}
			return nil, err
		}
	}
	return p.in.piece()
}

// nextFrame reads a header, and deals with the frame unless it carries data.
func (p *Pipe) nextFrame() error {
	h, err := p.in.next()
	switch {
	case err != nil:
		return err
	case h.OpCode == ws.OpText:
		return Fault{ws.StatusUnsupportedData, "a text message, where only binary ones are allowed"}
	case !h.OpCode.IsControl():
		return nil
	}

	f, err := p.in.control()
	switch {
	case err != nil:
		return err
	case h.OpCode == ws.OpPing:
		_ = p.send(ws.NewPongFrame(f.Payload)) // what the peer has sent can still be read
	case h.OpCode == ws.OpClose:
		_ = p.send(normalClosure()) // the peer need not wait for the reply
		return io.EOF
	}
	return nil
}

func normalClosure() ws.Frame {
	return ws.NewCloseFrame(ws.NewCloseFrameBody(ws.StatusNormalClosure, ""))
}

// Write sends data as one binary message.
func (p *Pipe) Write(data []byte) (int, error) {
	if err := p.send(ws.NewBinaryFrame(data)); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (p *Pipe) send(f ws.Frame) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sendLocked(f)
}

func (p *Pipe) sendLocked(f ws.Frame) error {
	if p.closed {
		return net.ErrClosed
	}
	p.closed = f.Header.OpCode == ws.OpClose
	if p.toServer {
		f.Header = masked(f.Header)
	}
	_, err := p.in.socket.Write(appendFrame(make([]byte, 0, ws.MaxHeaderSize+len(f.Payload)), f.Header, f.Payload))
	return err
}

// Close sends a Close frame, unless a write is under way, and closes the socket.
func (p *Pipe) Close() error {
	if p.mu.TryLock() {
		_ = p.sendLocked(normalClosure()) // the peer may have gone
		p.mu.Unlock()
	}
	return p.in.socket.Close()
}

// Abort closes the socket without blocking.
func (p *Pipe) Abort() { p.in.socket.Abort() }
