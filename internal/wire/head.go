package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

// Lengths of bodies whose size is not declared.
const (
	Chunked    = -1
	UntilClose = -2
)

var (
	// ErrHeadTooLarge means that a head is longer than the limit given.
	ErrHeadTooLarge = errors.New("the head is too large")
	// ErrMalformed means that the peer does not speak HTTP/1.x correctly.
	ErrMalformed = errors.New("malformed HTTP")
)

// A Head is the start of a request or an answer. Reading into it reuses its memory.
type Head struct {
	// Lines has the first line, as HTTP/1.1, and the end-to-end fields. Each line ends in CRLF.
	Lines  Lines
	Length int64 // of the body that follows, or Chunked or UntilClose
	Status int   // of an answer

	Close   bool   // the sender will not use the connection again
	Old     bool   // the sender speaks HTTP/1.0
	Expects bool   // the sender waits for 100 Continue
	Upgrade []byte // the protocol that the sender asks for or switches to
}

var (
	requestCheckers = sync.Pool{New: func() any { return new(fasthttp.RequestHeader) }}
	answerCheckers  = sync.Pool{New: func() any { return new(fasthttp.ResponseHeader) }}
)

// ReadRequest reads a request's head, which must arrive within ReadTimeout and limit bytes.
func (c *Conn) ReadRequest(h *Head, limit int) error {
	sized, coded, err := c.copyHead(h, limit)
	if err != nil {
		return err
	}
	checker := requestCheckers.Get().(*fasthttp.RequestHeader)
	defer requestCheckers.Put(checker)
	checker.DisableNormalizing()
	if err := checker.Read(c.in); err != nil {
		// fasthttp goes on to quote the whole buffer.
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "error when reading request headers: "), ". Buffer size")
		return fmt.Errorf("%w: %s", ErrMalformed, cause)
	}
	if coded && (sized || checker.ContentLength() != Chunked) {
		return fmt.Errorf("%w: Transfer-Encoding must be chunked, and cannot come with Content-Length", ErrMalformed)
	}
	if h.Length = int64(checker.ContentLength()); h.Length == UntilClose {
		h.Length = 0
	}
	h.Close, h.Old = checker.ConnectionClose(), !checker.IsHTTP11()
	if h.Old {
		if string(checker.Protocol()) != "HTTP/1.0" {
			return fmt.Errorf("%w: %s is not spoken here", ErrMalformed, checker.Protocol())
		}
		h.Lines[bytes.IndexByte(h.Lines, '\r')-1] = '1'
		if h.Expects = false; h.Lines.Get("Host") == nil {
			h.Lines = h.Lines.Add("Host", c.LocalAddr().String())
		}
	}
	c.Body.begin(c, h.Length)
	return nil
}

// ReadAnswer reads the head of the final answer to a request with the given method.
// Its errors quote nothing that the peer sent.
func (c *Conn) ReadAnswer(h *Head, limit int, method []byte) error {
	checker := answerCheckers.Get().(*fasthttp.ResponseHeader)
	defer answerCheckers.Put(checker)
	checker.DisableNormalizing()
	for h.Status = 0; h.Status < 200 && h.Status != fasthttp.StatusSwitchingProtocols; h.Status = checker.StatusCode() {
		sized, coded, err := c.copyHead(h, limit)
		if err != nil {
			return err
		}
		if checker.Read(c.in) != nil || !bytes.HasPrefix(h.Lines, []byte("HTTP/1.")) {
			return ErrMalformed
		}
		if sized && coded {
			h.Lines = h.Lines.Without("Content-Length")
		}
	}
	h.Lines[len("HTTP/1.")] = '1'
	h.Close, h.Old, h.Length = checker.ConnectionClose(), !checker.IsHTTP11(), int64(checker.ContentLength())
	if string(method) == "HEAD" || h.Status < 200 || h.Status == fasthttp.StatusNoContent || h.Status == fasthttp.StatusNotModified {
		h.Length = 0
	}
	c.Body.begin(c, h.Length)
	return nil
}

// copyHead fills h's Lines, Expects and Upgrade from the next head, and leaves that head unread.
// It reports whether the head has Content-Length, and Transfer-Encoding.
// It refuses what parsers are known to disagree on, so the next hop reads the lines as fasthttp does.
func (c *Conn) copyHead(h *Head, limit int) (sized, coded bool, err error) {
	raw, err := c.peekHead(limit)
	if err != nil {
		return false, false, err
	}
	h.Lines, h.Upgrade, h.Expects = h.Lines[:0], h.Upgrade[:0], false
	var options []byte // of Connection, other than the everyday two
	for line := range bytes.Lines(raw) {
		if !bytes.HasSuffix(line, crlf) {
			return false, false, errBareLF
		}
		if len(h.Lines) == 0 {
			h.Lines = append(h.Lines, line...)
			continue
		}
		colon := bytes.IndexByte(line, ':')
		if colon < 1 || bytes.IndexByte(line[:colon], ' ') >= 0 || line[0] == '\t' {
			return false, false, fmt.Errorf("%w: a header line is folded, or is not `Name: value`", ErrMalformed)
		}
		name, value := line[:colon], line[colon+1:]
		switch {
		case is(name, "Connection"):
			if value = bytes.TrimSpace(value); !is(value, "keep-alive") && !is(value, "close") {
				options = append(append(options, value...), ',')
			}
		case is(name, "Transfer-Encoding"):
			coded = true
		case is(name, "Expect"):
			h.Expects = is(bytes.TrimSpace(value), "100-continue")
		case is(name, "Upgrade"):
			h.Upgrade = append(h.Upgrade[:0], bytes.TrimSpace(value)...)
		case is(name, "Keep-Alive"), is(name, "TE"), is(name, "Trailer"),
			is(name, "Proxy-Connection"), is(name, "Proxy-Authenticate"), is(name, "Proxy-Authorization"):
		default:
			sized = sized || is(name, "Content-Length")
			h.Lines = append(h.Lines, line...)
		}
	}
	h.applyOptions(options)
	return sized, coded, nil
}

// applyOptions removes the fields that Connection names. It cannot name away framing or routing.
func (h *Head) applyOptions(options []byte) {
	upgrading := false
	for len(options) > 0 {
		var name []byte
		name, options, _ = bytes.Cut(options, []byte(","))
		switch name = bytes.TrimSpace(name); {
		case is(name, "Upgrade"):
			upgrading = true
		case len(name) > 0 && !is(name, "Content-Length") && !is(name, "Host"):
			h.Lines = h.Lines.Without(string(name))
		}
	}
	if !upgrading {
		h.Upgrade = h.Upgrade[:0]
	}
}

var errBareLF = fmt.Errorf("%w: a line ends in LF, not CRLF", ErrMalformed)

// peekHead returns the next head's lines, without the empty line that ends them.
func (c *Conn) peekHead(limit int) ([]byte, error) {
	if err := c.Await(); err != nil {
		return nil, err
	}
	var giveUp time.Time
	for searched := 0; ; {
		buffered, _ := c.in.Peek(c.in.Buffered())
		if bytes.HasPrefix(buffered, crlf) { // some clients end a body with a spare one
			_, _ = c.in.Discard(len(crlf))
			searched = 0
			continue
		}
		buffered = buffered[:min(len(buffered), limit)]
		if end := bytes.Index(buffered[searched:], []byte("\r\n\r\n")); end >= 0 {
			return buffered[:searched+end+len(crlf)], nil
		}
		switch {
		case bytes.Contains(buffered[searched:], []byte("\n\n")):
			return nil, errBareLF
		case len(buffered) == limit:
			return nil, ErrHeadTooLarge
		case len(buffered) == c.in.Size():
			c.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(buffered), socketReader{c}), limit)
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(c.ReadTimeout)
			defer func(timeout time.Duration) { c.ReadTimeout = timeout }(c.ReadTimeout)
		} else if c.Patient == nil {
			c.ReadTimeout = time.Until(giveUp)
		}
		if _, err := c.in.Peek(len(buffered) + 1); err != nil {
			return nil, unexpected(err)
		}
		searched = max(0, len(buffered)-3)
	}
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
