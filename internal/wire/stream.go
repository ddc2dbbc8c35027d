package wire

import (
	"bufio"
	"errors"
	"io"
	"net/http/httputil"
	"sync"
)

// streamBuffers are the memory for streaming one body.
type streamBuffers struct {
	out   *bufio.Writer
	chunk [32 << 10]byte
}

var streamBufferPool = sync.Pool{New: func() any { return &streamBuffers{out: bufio.NewWriterSize(nil, bufferSize)} }}

const largeChunk = 1 << 20

var largeChunks = sync.Pool{New: func() any { return new([largeChunk]byte) }}

// Stream writes start and then body, in chunks if chunked. It passes on what has arrived before it waits for more.
// If body is a *Body, Stream passes on its trailer too.
func Stream(to io.Writer, start []byte, body io.Reader, chunked bool) error {
	buffers := streamBufferPool.Get().(*streamBuffers)
	defer streamBufferPool.Put(buffers)
	buffers.out.Reset(to)
	defer buffers.out.Reset(nil)

	// The writer keeps its first error, and returns it from every later call.
	_, _ = buffers.out.Write(start)
	if err := buffers.copyBody(body, chunked); err != nil {
		return err
	}
	if chunked {
		_, _ = buffers.out.WriteString("0\r\n")
		if b, ok := body.(*Body); ok {
			_ = b.Trailer.Write(buffers.out)
		}
		_, _ = buffers.out.Write(crlf)
	}
	return buffers.out.Flush()
}

// copyBody copies body to s.out. It does not write the last chunk.
func (s *streamBuffers) copyBody(body io.Reader, chunked bool) error {
	var out io.Writer = s.out
	if chunked {
		out = httputil.NewChunkedWriter(s.out)
	}
	chunk := s.chunk[:]
	for {
		if mayBlock(body) {
			if err := s.out.Flush(); err != nil {
				return err
			}
		}
		n, readErr := body.Read(chunk)
		if _, err := out.Write(chunk[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
		// A read that fills the small buffer shows that bytes come faster than they leave. This happens at most once.
		if n == len(s.chunk) && len(chunk) == len(s.chunk) {
			large := largeChunks.Get().(*[largeChunk]byte)
			defer largeChunks.Put(large)
			chunk = large[:]
		}
	}
}

// mayBlock reports whether the next read of body may have to wait for the peer.
func mayBlock(body io.Reader) bool {
	b, ok := body.(*Body)
	if !ok || b.source != nil {
		return true
	}
	// Once a chunked body has begun, the buffered bytes may be only framing.
	insideChunks := b.chunks != nil && b.read > 0
	return insideChunks || b.conn.in.Buffered() == 0
}
