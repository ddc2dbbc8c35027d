package wire

import (
	"bytes"
	"fmt"
	"regexp"
	"sync"

	"github.com/valyala/fasthttp"
)

// checkers are fasthttp's parsers, which validate each request's head.
var checkers = sync.Pool{New: func() any { return new(fasthttp.RequestHeader) }}

// ReadRequest reads a request's head, which must arrive within ReadTimeout and limit bytes.
// It refuses what parsers are known to disagree on, so the next hop reads the request as we do.
func (c *Conn) ReadRequest(h *Head, limit int) error {
	raw, err := c.peekHead(limit)
	if err != nil {
		return err
	}
	f, err := h.copyFrom(raw)
	switch {
	case err != nil:
		return err
	case f.irregular || len(h.Lines) == 0:
		return fmt.Errorf("%w: a header line is folded, or ends in LF and not CRLF", ErrMalformed)
	case f.coding != nil && (f.length != nil || !equalFold(f.coding, "chunked")):
		return fmt.Errorf("%w: Transfer-Encoding must be chunked, and cannot come with Content-Length", ErrMalformed)
	}

	checker := checkers.Get().(*fasthttp.RequestHeader)
	defer checkers.Put(checker)
	checker.DisableNormalizing()
	if err := checker.Read(c.in); err != nil {
		return fmt.Errorf("%w: %.200s", ErrMalformed, fasthttpNoise.ReplaceAllString(err.Error(), ""))
	}
	h.Length = int64(checker.ContentLength())
	h.Close = checker.ConnectionClose()
	h.HTTP10 = !checker.IsHTTP11()
	if h.Length == UntilClose { // a request that declares no length has no body
		h.Length = 0
	}
	if h.HTTP10 {
		if string(checker.Protocol()) != "HTTP/1.0" {
			return fmt.Errorf("%w: %s is not spoken here", ErrMalformed, checker.Protocol())
		}
		h.Lines[bytes.IndexByte(h.Lines, '\r')-1] = '1' // the request goes on as HTTP/1.1
		h.ExpectsContinue = false
		if h.Lines.Get("Host") == nil {
			h.Lines = h.Lines.Add("Host", c.LocalAddr().String())
		}
	}
	c.Body.begin(c, h.Length)
	return nil
}

// fasthttpNoise matches the parts of fasthttp's errors that repeat the obvious or quote the whole buffer.
var fasthttpNoise = regexp.MustCompile(`(?is)^error when reading request headers: |[.:] buffer size.*| in ".*`)
