//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net"
	"sync/atomic"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	grpcType = "application/grpc"
	// initialWindow and frameSize are HTTP/2's defaults.
	initialWindow = 65_535
	frameSize     = 16 << 10
	// sinkWindow is the sink's window for a connection, and for each stream. No call of the benchmark's is larger.
	sinkWindow = 1 << 26
	sinkBuffer = 256 << 10
)

// A grpcSink is the cheapest gRPC server that reads a whole message before it sends it back, and ends each call with trailers.
// nginx cannot stand in: its `return` answers first and discards the request.
type grpcSink struct {
	net.Listener
	// message is every message of every call: gRPC's prefix, and then random bytes.
	message []byte
	// lenient takes any request, and answers it with message.
	lenient  bool
	answered atomic.Int64
}

func startGRPCSink(size int) (*grpcSink, error) {
	payload := make([]byte, size)
	rand.Read(payload)
	s := &grpcSink{message: append(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)), payload...)}
	return s, s.start()
}

func (s *grpcSink) start() (err error) {
	if s.Listener, err = net.Listen("tcp", anyLoopbackPort); err != nil {
		return err
	}
	go func() {
		for {
			conn, err := s.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_ = s.serve(conn) // a failure shows as failed calls
			}()
		}
	}()
	return nil
}

// A grpcSession is one connection to a grpcSink.
type grpcSession struct {
	sink    *grpcSink
	in      *bufio.Reader
	framer  *http2.Framer
	encoder *hpack.Encoder
	block   bytes.Buffer // the encoder's output

	calls map[uint32]*sinkCall
	// waiting has the calls whose answers lack credit.
	waiting []*sinkCall
	// credit is what the peer lets the connection send, and streamCredit what it lets each stream send at first.
	credit, streamCredit int
	// taken is what has been read and not yet credited.
	taken uint32
}

// A sinkCall counts the bytes of one stream.
type sinkCall struct {
	id                     uint32
	received, sent, credit int
	ended, waiting         bool
}

func (s *grpcSink) serve(conn net.Conn) error {
	in, out := bufio.NewReaderSize(conn, sinkBuffer), bufio.NewWriterSize(conn, sinkBuffer)
	c := &grpcSession{
		sink: s, in: in, framer: http2.NewFramer(out, in), calls: map[uint32]*sinkCall{},
		credit: initialWindow, streamCredit: initialWindow,
	}
	c.encoder = hpack.NewEncoder(&c.block)
	if _, err := in.Discard(len(http2.ClientPreface)); err != nil {
		return err
	}
	window := http2.Setting{ID: http2.SettingInitialWindowSize, Val: sinkWindow}
	if err := errors.Join(c.framer.WriteSettings(window), c.framer.WriteWindowUpdate(0, sinkWindow)); err != nil {
		return err
	}
	for {
		if in.Buffered() == 0 {
			if err := errors.Join(c.answerWaiting(), out.Flush()); err != nil {
				return err
			}
		}
		if err := c.readFrame(); err != nil {
			return err
		}
	}
}

// readFrame leaves headers undecoded: every call gets the same answer.
func (c *grpcSession) readFrame() error {
	header, err := c.framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	if header.Type == http2.FrameData {
		return c.readData(header)
	}
	frame, err := c.framer.ReadFrameForHeader(header)
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		c.calls[f.StreamID] = &sinkCall{id: f.StreamID, credit: c.streamCredit}
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			c.credit += int(f.Increment)
		} else if call := c.calls[f.StreamID]; call != nil {
			call.credit += int(f.Increment)
		}
	case *http2.SettingsFrame:
		return c.applySettings(f)
	case *http2.PingFrame:
		if !f.IsAck() {
			return c.framer.WritePing(true, f.Data)
		}
	}
	return err
}

// applySettings is right only for settings that come before the first call, as those of all contenders do.
func (c *grpcSession) applySettings(f *http2.SettingsFrame) error {
	if size, ok := f.Value(http2.SettingHeaderTableSize); ok {
		c.encoder.SetMaxDynamicTableSize(size)
	}
	if size, ok := f.Value(http2.SettingInitialWindowSize); ok {
		c.streamCredit = int(size)
	}
	if f.IsAck() {
		return nil
	}
	return c.framer.WriteSettingsAck()
}

var errAltered = errors.New("a request was altered")

// readData checks a frame's bytes where they lie, since the sink shares its core with h2load.
func (c *grpcSession) readData(header http2.FrameHeader) error {
	call, message := c.calls[header.StreamID], c.sink.message
	data, err := c.in.Peek(int(header.Length))
	if err != nil || call == nil {
		return cmp.Or(err, errAltered)
	}
	for len(data) > 0 && !c.sink.lenient {
		want := message[call.received%len(message):]
		n := min(len(data), len(want))
		if !bytes.Equal(data[:n], want[:n]) {
			return errAltered
		}
		call.received += n
		data = data[n:]
	}
	_, _ = c.in.Discard(int(header.Length))

	call.ended = header.Flags.Has(http2.FlagDataEndStream)
	if call.ended && c.sink.lenient {
		call.received = len(message)
	}
	if call.ended && call.received%len(message) != 0 {
		return errAltered
	}
	c.taken += header.Length
	if c.taken >= sinkWindow/2 {
		err = c.framer.WriteWindowUpdate(0, c.taken)
		c.taken = 0
	}
	return errors.Join(err, c.answer(call))
}

var (
	grpcHeaders  = []hpack.HeaderField{{Name: ":status", Value: "200"}, {Name: "content-type", Value: grpcType}}
	grpcTrailers = []hpack.HeaderField{{Name: "grpc-status", Value: "0"}}
)

func (c *grpcSession) answerWaiting() (err error) {
	waiting := c.waiting
	c.waiting = nil
	for _, call := range waiting {
		call.waiting = false
		err = errors.Join(err, c.answer(call))
	}
	return err
}

// answer sends back as much of a call's whole messages as there is credit for, and then the trailers if the call has ended.
func (c *grpcSession) answer(call *sinkCall) (err error) {
	if call.waiting {
		return nil
	}
	message := c.sink.message
	for err == nil && call.sent < call.received-call.received%len(message) {
		rest := message[call.sent%len(message):]
		n := min(len(rest), frameSize, call.credit, c.credit)
		if n <= 0 {
			call.waiting = true
			c.waiting = append(c.waiting, call)
			return nil
		}
		if call.sent == 0 {
			err = c.writeHeaders(call.id, grpcHeaders, false)
		}
		err = errors.Join(err, c.framer.WriteData(call.id, false, rest[:n]))
		call.sent += n
		call.credit -= n
		c.credit -= n
	}
	if err != nil || !call.ended {
		return err
	}
	delete(c.calls, call.id)
	c.sink.answered.Add(1)
	return c.writeHeaders(call.id, grpcTrailers, true)
}

func (c *grpcSession) writeHeaders(stream uint32, fields []hpack.HeaderField, last bool) error {
	c.block.Reset()
	for _, field := range fields {
		_ = c.encoder.WriteField(field) // a bytes.Buffer takes all
	}
	return c.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: stream, BlockFragment: c.block.Bytes(), EndHeaders: true, EndStream: last,
	})
}
