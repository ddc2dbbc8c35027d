package http2

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"

	"golang.org/x/net/http2"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter/pump"
)

const (
	// prefixSize is the size of what precedes each gRPC message: a flag for compression, and the length.
	prefixSize = 5
	// sendAhead is how many bytes of the released messages may wait in the upstream's buffer.
	sendAhead = 256 << 10
)

var (
	errCutShort = errors.New("the request ends inside a message")
	errBadFlag  = errors.New("a message's flag for compression is neither 0 nor 1")
)

// appendMessage appends a payload as a gRPC message that is not compressed.
func appendMessage(out, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(out, 0), uint32(len(payload))), payload...)
}

// messages carries the request of a call through the pump, one message at a time. It is the [pump.Outlet] of those messages.
// It has a goroutine, because matching may mean decompressing a large message.
type messages struct {
	call   *call
	feeder *pump.Feeder

	// The call's monitor guards the other fields.

	// in has the device's bytes that the goroutine has yet to read, and out the released ones.
	in, out h2.Message
	// unsent is how many of the released bytes have not left for the upstream.
	unsent int
	// fault ends the call at its next step.
	fault           error
	started, closed bool
}

func newMessages(c *call) *messages {
	m := &messages{call: c}
	m.feeder = c.relay.Pump.NewFeeder(c.request.Origin(), m)
	return m
}

// advance takes what has come of the request, and sends what has been released. The caller holds the lock.
func (m *messages) advance(from *h2.Message, to *upstream.Call) error {
	if !m.started {
		m.started = true
		m.call.request.InBackground(m.run)
	}
	m.in.Append(from)
	to.Request.Append(&m.out)
	sent, err := to.Advance()
	m.unsent -= sent
	if m.fault != nil {
		return streamFault{m.fault}
	}
	return err
}

// close abandons the held messages, and ends the goroutine. The caller holds the lock. The receiver may be nil.
func (m *messages) close() {
	if m != nil {
		m.closed = true
		m.in.Body.Release()
		m.out.Body.Release()
		m.feeder.Abandon()
	}
}

func (m *messages) run() {
	defer m.feeder.Close()
	// The relay may have read the start of the body, for another flow's match.
	in := io.MultiReader(m.call.request.Body.Peek(), m)
	var err error
	for err == nil {
		err = m.feed(in)
	}
	switch {
	case errors.Is(err, io.EOF):
		m.feeder.End()
	case !errors.Is(err, pump.ErrEnded):
		m.call.request.WarnOfStream(err)
		m.Fail(err)
	}
}

// feed reads one message, and queues it. Its error is io.EOF if the request has ended before that message.
func (m *messages) feed(in io.Reader) error {
	if err := m.feeder.AwaitRoom(m.call.Present); err != nil {
		return err
	}
	limit := m.call.relay.MaxBody
	message, err := readMessage(in, m.feeder, limit)
	if err != nil {
		return err
	}

	var taken pump.Taken
	if compressed, payload := message[0] == 1, message[prefixSize:]; compressed {
		taken, err = m.feeder.MatchEncoded(func() (io.Reader, error) { return m.call.request.Decompress(payload) }, limit)
	} else {
		taken, err = m.feeder.Match(nil, payload)
	}
	if err == nil {
		m.feeder.Queue(taken, message)
	}
	return err
}

// readMessage reads a message with its prefix into memory that the feeder counts.
func readMessage(in io.Reader, feeder *pump.Feeder, limit int64) ([]byte, error) {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(in, prefix[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errCutShort
	} else if err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(prefix[1:]))
	switch {
	case prefix[0] > 1:
		return nil, errBadFlag
	case length > limit:
		return nil, pump.ErrTooLarge
	}

	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	size := prefixSize + int(length)
	message, err := feeder.Append(nil, prefix[:], size)
	for err == nil && len(message) < size {
		piece := buffer[:min(size-len(message), len(buffer))]
		if _, err = io.ReadFull(in, piece); err == nil {
			message, err = feeder.Append(message, piece, size)
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errCutShort
	}
	return message, err
}

// Read waits for more of the request.
func (m *messages) Read(p []byte) (int, error) {
	c := m.call
	c.Lock()
	defer c.Unlock()
	c.Await(h2.NoLimit, func() bool { return m.closed || m.in.Body.Len() > 0 || m.in.Ended })
	if m.closed {
		return 0, pump.ErrEnded
	}
	n, err := m.in.Read(p)
	c.h2.Consume(n)
	return n, err
}

// Send returns when the messages have left, so that they count as delivered only then.
func (m *messages) Send(released [][]byte) error {
	m.call.Lock()
	defer m.call.Unlock()
	for _, message := range released {
		for piece := range slices.Chunk(message, sendAhead) {
			m.flush(sendAhead)
			if m.closed {
				return pump.ErrEnded
			}
			_, _ = m.out.Body.Write(piece)
			m.unsent += len(piece)
		}
	}
	m.flush(0)
	if m.unsent > 0 {
		return pump.ErrEnded
	}
	return nil
}

// flush waits until at most limit bytes are unsent, or the call has ended. The caller holds the lock.
func (m *messages) flush(limit int) {
	c := m.call
	if m.unsent > limit {
		c.Unlock()
		c.Wake()
		c.Lock()
	}
	c.Await(h2.NoLimit, func() bool { return m.closed || m.unsent <= limit })
}

func (*messages) Frame(payload []byte) []byte { return appendMessage(nil, payload) }

func (m *messages) End() {
	m.call.Lock()
	m.out.Ended = true
	m.call.Unlock()
	m.call.Wake()
}

func (m *messages) Fail(err error) {
	m.call.Lock()
	m.fault = err
	m.call.Unlock()
	m.call.Wake()
}

// A streamFault is why the proxy itself ends a call whose messages it reads.
type streamFault struct{ error }

func (f streamFault) code() upstream.Code {
	switch err := f.error; {
	case errors.Is(err, pump.ErrRejected), errors.Is(err, pump.ErrEnded), errors.Is(err, pump.ErrReset):
		return upstream.Unavailable
	case errors.Is(err, pump.ErrTooLarge), errors.Is(err, pump.ErrNoRoom):
		return upstream.ResourceExhausted
	default:
		return upstream.InvalidArgument
	}
}

// endWith ends the answer with the status of a fault, or resets the stream after a drop. The caller holds the lock.
func (c *call) endWith(fault streamFault) {
	if errors.Is(fault.error, pump.ErrReset) {
		c.h2.Reset(http2.ErrCodeInternal)
		c.receive()
	}
	if c.answer.Head == nil {
		c.answer.Head = answerHead(http.StatusOK).Add("content-type", "application/grpc")
	}
	c.answer.Trailer, c.answer.Ended = withStatus(nil, fault.code(), fault.Error()), true
}
