package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"sync"
)

// ErrBodyTooLarge means that a body has run past its Limit.
var ErrBodyTooLarge = errors.New("the body is too large")

// A Body reads one message's body without its framing. A body that is cut short ends in
// io.ErrUnexpectedEOF.
type Body struct {
	Limit int64 // bytes; set it before the first read
	// Trailer has the fields that followed a chunked body, once it has ended.
	Trailer http.Header

	conn   *Conn
	length int64
	read   int64
	chunks io.Reader
	err    error
}

func (b *Body) begin(c *Conn, length int64) {
	*b = Body{Limit: math.MaxInt64, conn: c, length: length}
	switch length {
	case 0:
		b.err = io.EOF
	case Chunked:
		b.chunks = httputil.NewChunkedReader(c.in)
	}
}

// Done reports whether the whole body has been read.
func (b *Body) Done() bool { return b.err == io.EOF } //nolint:errorlint // Read sets exactly this

// Count returns how many bytes have been read.
func (b *Body) Count() int64 { return b.read }

// Err returns what went wrong in reading, if anything did.
func (b *Body) Err() error {
	if b.Done() {
		return nil
	}
	return b.err
}

// Arrived returns the whole body if it came with the head. The bytes are valid until the
// connection is next read.
func (b *Body) Arrived() ([]byte, bool) {
	if b.length < 0 || b.read > 0 || b.length > int64(b.conn.in.Buffered()) {
		return nil, false
	}
	data, _ := b.conn.in.Peek(int(b.length))
	_, _ = b.conn.in.Discard(len(data))
	b.read, b.err = b.length, io.EOF
	return data, true
}

func (b *Body) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	switch b.length {
	case UntilClose:
		n, err = b.conn.in.Read(p)
	case Chunked:
		if n, err = b.chunks.Read(p); errors.Is(err, io.EOF) {
			err = b.readTrailer()
		}
	default:
		n, err = b.conn.in.Read(p[:min(int64(len(p)), b.length-b.read)])
		if err = unexpected(err); b.read+int64(n) == b.length {
			err = io.EOF
		}
	}
	b.read += int64(n)
	if b.read > b.Limit {
		n, err = 0, ErrBodyTooLarge
	}
	b.err = err
	return n, err
}

// readTrailer returns io.EOF if all is well.
func (b *Body) readTrailer() error {
	in := b.conn.in
	if end, err := in.Peek(len(crlf)); err != nil {
		return unexpected(err)
	} else if string(end) == "\r\n" {
		_, _ = in.Discard(len(crlf))
		return io.EOF
	}
	raw, err := b.conn.peekBlock(in.Size())
	if err != nil {
		return err
	}
	if bytes.Count(raw, crlf) != bytes.Count(raw, []byte("\n")) {
		return errBareLF
	}
	fields, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(raw))).ReadMIMEHeader()
	_, _ = in.Discard(len(raw))
	if err != nil {
		return fmt.Errorf("%w: a bad trailer", ErrMalformed)
	}
	b.Trailer = http.Header(fields)
	return io.EOF
}

// A pump is the memory for streaming one body.
type pump struct {
	out   *bufio.Writer
	chunk [32 << 10]byte
}

var pumps = sync.Pool{New: func() any { return &pump{out: bufio.NewWriterSize(nil, bufferSize)} }}

const largeChunk = 1 << 20

var largeChunks = sync.Pool{New: func() any { return new([largeChunk]byte) }}

// Stream writes start and then body, in chunks if chunked. What has arrived is passed on before
// waiting for more. If body is a *Body, so is its trailer.
func (c *Conn) Stream(start []byte, body io.Reader, chunked bool) error {
	p := pumps.Get().(*pump)
	defer pumps.Put(p)
	p.out.Reset(c)
	defer p.out.Reset(nil)

	// The writer keeps its first error, and returns it from every later call.
	_, _ = p.out.Write(start)
	var out io.Writer = p.out
	if chunked {
		out = httputil.NewChunkedWriter(p.out)
	}
	live, _ := body.(*Body)
	chunk := p.chunk[:]
	for readErr := error(nil); !errors.Is(readErr, io.EOF); {
		if readErr != nil {
			return readErr
		}
		if live == nil || live.chunks != nil && live.read > 0 || live.conn.in.Buffered() == 0 {
			if err := p.out.Flush(); err != nil {
				return err
			}
		}
		var n int
		n, readErr = body.Read(chunk)
		if _, err := out.Write(chunk[:n]); err != nil {
			return err
		}
		if n == len(p.chunk) && len(chunk) == n { // bytes come faster than they leave
			large := largeChunks.Get().(*[largeChunk]byte)
			defer largeChunks.Put(large)
			chunk = large[:]
		}
	}
	if chunked {
		_, _ = p.out.WriteString("0\r\n")
		if live != nil {
			_ = live.Trailer.Write(p.out)
		}
		_, _ = p.out.Write(crlf)
	}
	return p.out.Flush()
}
