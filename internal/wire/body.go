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
)

// ErrBodyTooLarge means that a body has run past its Limit.
var ErrBodyTooLarge = errors.New("the body is too large")

// A Body reads one message's body without its framing. A body that is cut short ends in
// io.ErrUnexpectedEOF.
type Body struct {
	// Limit is the most bytes that the body may have. Set it before the first read.
	Limit int64
	// Trailer has the fields that followed a chunked body, once it has ended.
	Trailer http.Header

	// The body comes from conn, or else from source.
	conn   *Conn
	source Source
	length int64 // bytes, or Chunked or UntilClose
	read   int64
	chunks io.Reader // nil unless the body is chunked
	err    error     // io.EOF once the body has ended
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

// A Source is a body that another protocol than HTTP/1.1 has framed.
type Source interface {
	io.Reader
	// Trailer returns the fields that followed the body, once Read has returned io.EOF.
	Trailer() http.Header
}

// BeginFrom makes b read a source, whose length may be Chunked.
func (b *Body) BeginFrom(source Source, length int64) {
	*b = Body{Limit: math.MaxInt64, source: source, length: length}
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
	if b.source != nil || b.length < 0 || b.read > 0 || b.length > int64(b.conn.in.Buffered()) {
		return nil, false
	}
	data, _ := b.conn.in.Peek(int(b.length))
	_, _ = b.conn.in.Discard(len(data))
	b.read = b.length
	b.err = io.EOF
	return data, true
}

func (b *Body) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	switch {
	case b.source != nil:
		n, err = b.source.Read(p)
		if errors.Is(err, io.EOF) {
			b.Trailer = b.source.Trailer()
		}
	case b.length == UntilClose:
		n, err = b.conn.in.Read(p)
	case b.length == Chunked:
		n, err = b.chunks.Read(p)
		if errors.Is(err, io.EOF) {
			err = b.readTrailer()
		}
	default:
		n, err = b.conn.in.Read(p[:min(int64(len(p)), b.length-b.read)])
		err = unexpectedEOF(err)
		if b.read+int64(n) == b.length {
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

// readTrailer reads what follows the last chunk. It returns io.EOF if that is well formed.
func (b *Body) readTrailer() error {
	in := b.conn.in
	end, err := in.Peek(len(crlf))
	if err != nil {
		return unexpectedEOF(err)
	}
	if string(end) == "\r\n" {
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
