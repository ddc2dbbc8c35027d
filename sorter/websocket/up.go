package websocket

import (
	"io"
	"math"
	"sync"

	"github.com/gobwas/ws"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/sorter/pump"
)

// An uplink cuts what a device sends into messages, and queues them.
type uplink struct {
	*relay
	in *frameReader
	// events is nil unless the connection speaks Socket.IO.
	events *events
}

func newUplink(r *relay, in *frameReader) *uplink {
	u := &uplink{relay: r, in: in}
	if speaksSocketIO(r.Origin.Query) {
		u.events = &events{relay: r}
	}
	return u
}

// run returns nil when the device has sent its Close frame.
func (u *uplink) run() error {
	present := func() bool { return !u.device.Broken() }
	for {
		if err := u.feeder.AwaitRoom(present); err != nil {
			return err
		}
		m, err := u.readMessage()
		switch {
		case err != nil || m == nil:
			return err
		case u.over.Load():
			return pump.ErrEnded
		case u.events != nil:
			err = u.events.take(m)
		default:
			err = u.take(m)
		}
		if err != nil {
			return err
		}
	}
}

// finish follows run.
func (u *uplink) finish() {
	if u.events != nil {
		u.events.finish()
	}
}

// readMessage reads the next message, and passes on the pings and pongs that come meanwhile. After a Close frame it returns nil.
func (u *uplink) readMessage() (*message, error) {
	m := new(message)
	for {
		h, err := u.in.next()
		if err != nil {
			return nil, err
		}
		if !h.OpCode.IsControl() {
			if err := u.readFragment(m, h); err != nil || h.Fin {
				return m, err
			}
			continue
		}

		f, err := u.in.control()
		if err != nil {
			return nil, err
		}
		if h.OpCode == ws.OpClose {
			u.farewell.Store(&f)
			return nil, nil
		}
		u.sendControl(f)
	}
}

func (u *uplink) readFragment(m *message, h ws.Header) (err error) {
	// Earlier headers count too, so that empty fragments cannot go on for ever.
	if h.Length > u.MaxMessage-int64(len(m.frames)) {
		return pump.ErrTooLarge
	}
	if h.OpCode != ws.OpContinuation {
		m.text, m.compressed, m.fragmented = h.OpCode == ws.OpText, h.Rsv1(), !h.Fin
		if u.events != nil {
			u.events.arriving()
		}
	}
	m.size += h.Length

	expected := math.MaxInt
	if h.Fin {
		expected = len(m.frames) + ws.HeaderSize(h) + int(h.Length)
	}
	m.frames, err = u.feeder.Append(m.frames, appendFrame(nil, h, nil), expected)
	for err == nil && u.in.left > 0 {
		var piece []byte
		if piece, err = u.in.piece(); err == nil {
			m.frames, err = u.feeder.Append(m.frames, piece, expected)
		}
	}
	return err
}

func (u *uplink) take(m *message) error {
	taken, err := u.match(m)
	if err == nil {
		u.feeder.Queue(taken, m.seal())
	}
	return err
}

func (u *uplink) match(m *message) (pump.Taken, error) {
	if !m.compressed && !m.fragmented {
		return u.feeder.Match(nil, m.payload())
	}
	reader := newInflater()
	defer reader.release()
	return u.feeder.MatchEncoded(func() (io.Reader, error) { return reader.open(m), nil }, u.MaxMessage)
}

// A linkedSocket receives a socket's bytes when they have crossed a link.
type linkedSocket struct {
	Socket
	crossed *io.PipeReader
	buffer  []byte
}

// overLink starts a goroutine in running, which ends when the socket does, provided that the result is read to its end.
func overLink(socket Socket, up *link.Transfer, running *sync.WaitGroup) Socket {
	crossed, arrival := io.Pipe()
	running.Go(func() {
		arrival.CloseWithError(link.WriteOver(up, arrival, func(w io.Writer) error {
			in := frameReader{socket: socket}
			for in.fill(true) == nil {
				if _, err := w.Write(in.unread); err != nil {
					return err
				}
				in.unread = nil
			}
			return nil
		}))
	})
	return &linkedSocket{Socket: socket, crossed: crossed, buffer: make([]byte, 8<<10)}
}

func (s *linkedSocket) Receive() ([]byte, error) {
	n, err := s.crossed.Read(s.buffer)
	return s.buffer[:n], err
}
