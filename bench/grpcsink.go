//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	grpcType      = "application/grpc"
	initialWindow = 65_535 // HTTP/2's
	sinkWindow    = 1 << 24
)

// grpcMessage is every request and every answer: gRPC's prefix, and then smallBody random bytes.
var grpcMessage = func() []byte {
	body := make([]byte, smallBody)
	rand.Read(body)
	return append(binary.BigEndian.AppendUint32([]byte{0}, smallBody), body...)
}()

// A grpcSink is the cheapest gRPC server that reads a whole request before it answers, with headers,
// a message and trailers. nginx cannot stand in: its `return` answers first and discards the request.
type grpcSink struct {
	net.Listener
	answered atomic.Int64
}

func startGRPCSink() (*grpcSink, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	s := &grpcSink{Listener: listener}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_ = s.serve(conn) // a failure shows as failed calls
			}()
		}
	}()
	return s, nil
}

// A grpcSession is one connection to a grpcSink.
type grpcSession struct {
	sink    *grpcSink
	framer  *http2.Framer
	encoder *hpack.Encoder
	block   bytes.Buffer // the encoder's output

	matched map[uint32]int // by stream, the bytes of grpcMessage that have come
	due     []uint32       // streams whose answers wait for credit
	credit  int            // what the peer lets us send; a stream's own window is taken to fit one message
	taken   uint32         // what we have read and not yet credited
}

func (s *grpcSink) serve(conn net.Conn) error {
	in, out := bufio.NewReaderSize(conn, 32<<10), bufio.NewWriterSize(conn, 32<<10)
	c := &grpcSession{sink: s, framer: http2.NewFramer(out, in), matched: map[uint32]int{}, credit: initialWindow}
	c.encoder = hpack.NewEncoder(&c.block)
	c.framer.SetReuseFrames()
	if _, err := io.CopyN(io.Discard, in, int64(len(http2.ClientPreface))); err != nil {
		return err
	}
	if err := errors.Join(c.framer.WriteSettings(), c.framer.WriteWindowUpdate(0, sinkWindow)); err != nil {
		return err
	}
	for {
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		frame, err := c.framer.ReadFrame()
		if err != nil {
			return err
		}
		if err := errors.Join(c.take(frame), c.answer()); err != nil {
			return err
		}
	}
}

// take leaves headers undecoded: every call gets the same answer.
func (c *grpcSession) take(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.DataFrame:
		return c.takeData(f)
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			c.credit += int(f.Increment)
		}
	case *http2.SettingsFrame:
		if size, ok := f.Value(http2.SettingHeaderTableSize); ok {
			c.encoder.SetMaxDynamicTableSize(size)
		}
		if !f.IsAck() {
			return c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			return c.framer.WritePing(true, f.Data)
		}
	}
	return nil
}

func (c *grpcSession) takeData(f *http2.DataFrame) error {
	rest, ok := bytes.CutPrefix(grpcMessage[c.matched[f.StreamID]:], f.Data())
	switch {
	case !ok || (f.StreamEnded() && len(rest) > 0):
		return errors.New("a request was altered")
	case f.StreamEnded():
		delete(c.matched, f.StreamID)
		c.due = append(c.due, f.StreamID)
	default:
		c.matched[f.StreamID] += len(f.Data())
	}
	c.taken += f.Length
	if c.taken < sinkWindow/2 {
		return nil
	}
	taken := c.taken
	c.taken = 0
	return c.framer.WriteWindowUpdate(0, taken)
}

var (
	grpcHeaders  = []hpack.HeaderField{{Name: ":status", Value: "200"}, {Name: "content-type", Value: grpcType}}
	grpcTrailers = []hpack.HeaderField{{Name: "grpc-status", Value: "0"}}
)

// answer answers as many of the calls that are due as there is credit for.
func (c *grpcSession) answer() error {
	n := min(len(c.due), c.credit/len(grpcMessage))
	c.credit -= n * len(grpcMessage)
	c.sink.answered.Add(int64(n))
	for _, stream := range c.due[:n] {
		err := errors.Join(c.writeHeaders(stream, grpcHeaders, false),
			c.framer.WriteData(stream, false, grpcMessage), c.writeHeaders(stream, grpcTrailers, true))
		if err != nil {
			return err
		}
	}
	c.due = append(c.due[:0], c.due[n:]...)
	return nil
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
