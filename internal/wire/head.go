package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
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
	Lines Lines
	// Length is the size of the body that follows, or Chunked or UntilClose.
	Length int64
	// Status is set only in an answer.
	Status int

	// Close says that the peer will not use the connection again.
	Close bool
	// HTTP10 says that the peer speaks HTTP/1.0.
	HTTP10 bool
	// ExpectsContinue says that the peer waits for 100 Continue before it sends the body.
	ExpectsContinue bool
	// KeepAlive is how long the peer lets the connection idle, or zero if it does not say.
	KeepAlive time.Duration
	// Upgrade is the protocol that the peer asks for or switches to.
	Upgrade []byte
}

// framing is what a head says of its body and its connection.
type framing struct {
	// length and coding are the values of Content-Length and Transfer-Encoding, or nil. length points into the raw head.
	length, coding []byte
	// close and keepAlive are the two everyday options of Connection.
	close, keepAlive bool
	// options has the other options of Connection, each followed by a comma.
	options []byte
	// irregular says that a line was folded, or lacked its CR.
	irregular bool
}

// copyFrom fills h's Lines, ExpectsContinue, KeepAlive and Upgrade from a raw head.
func (h *Head) copyFrom(raw []byte) (f framing, err error) {
	h.Lines = h.Lines[:0]
	h.Upgrade = h.Upgrade[:0]
	h.ExpectsContinue = false
	h.KeepAlive = 0

	lastKept := false // whether the previous field went into h.Lines
	for len(raw) > 0 {
		end := bytes.IndexByte(raw, '\n')
		line, hasCR := bytes.CutSuffix(raw[:end], []byte("\r"))
		raw = raw[end+1:]
		if !hasCR {
			f.irregular = true
		}
		if len(line) == 0 {
			continue
		}

		colon := bytes.IndexByte(line, ':')
		switch {
		case len(h.Lines) == 0: // the request line or status line
			h.appendLine(line)
		case line[0] == ' ' || line[0] == '\t': // a folded line continues the previous field
			f.irregular = true
			if lastKept {
				h.Lines = h.Lines[:len(h.Lines)-len(crlf)]
				h.appendLine(line)
			}
		case colon < 1 || line[colon-1] == '\t' || bytes.IndexByte(line[:colon], ' ') >= 0:
			return f, fmt.Errorf("%w: a header line is not `Name: value`", ErrMalformed)
		default:
			if lastKept, err = h.readField(line[:colon], line[colon+1:], &f); err != nil {
				return f, err
			}
			if lastKept {
				h.appendLine(line)
			}
		}
	}
	h.applyOptions(f.options)
	return f, nil
}

func (h *Head) appendLine(line []byte) { h.Lines = append(append(h.Lines, line...), crlf...) }

// readField reports whether a field is end-to-end, and records in h and f what the field says of this hop.
func (h *Head) readField(name, value []byte, f *framing) (endToEnd bool, err error) {
	trimmed := func() []byte { return bytes.Trim(value, " \t") }
	switch {
	case equalFold(name, "Content-Length"):
		first := f.length
		f.length = trimmed()
		if f.length == nil || first != nil && !bytes.Equal(first, f.length) {
			return false, fmt.Errorf("%w: Content-Length is empty, or is given in two ways", ErrMalformed)
		}
		return first == nil, nil
	case equalFold(name, "Transfer-Encoding"):
		f.coding = append(f.coding, trimmed()...)
	case equalFold(name, "Connection"):
		for option := range bytes.SplitSeq(value, []byte(",")) {
			option = bytes.TrimSpace(option)
			switch {
			case equalFold(option, "close"):
				f.close = true
			case equalFold(option, "keep-alive"):
				f.keepAlive = true
			default:
				f.options = append(append(f.options, option...), ',')
			}
		}
	case equalFold(name, "Expect"):
		h.ExpectsContinue = equalFold(trimmed(), "100-continue")
	case equalFold(name, "Upgrade"):
		h.Upgrade = append(h.Upgrade[:0], trimmed()...)
	case equalFold(name, "Keep-Alive"):
		h.KeepAlive = keepAliveTimeout(value)
	case equalFold(name, "TE"), equalFold(name, "Trailer"),
		equalFold(name, "Proxy-Connection"), equalFold(name, "Proxy-Authenticate"), equalFold(name, "Proxy-Authorization"):
		return false, nil
	default:
		return true, nil
	}
	return false, nil
}

// keepAliveTimeout reads a value such as "timeout=5, max=100".
func keepAliveTimeout(value []byte) time.Duration {
	for parameter := range bytes.SplitSeq(value, []byte(",")) {
		if name, number, _ := bytes.Cut(bytes.TrimSpace(parameter), []byte("=")); equalFold(name, "timeout") {
			seconds, _ := strconv.ParseUint(string(number), 10, 31) // zero if it is malformed
			return time.Duration(seconds) * time.Second
		}
	}
	return 0
}

// applyOptions removes the fields that Connection names. Content-Length and Host stay, since the message cannot do
// without them.
func (h *Head) applyOptions(options []byte) {
	upgrading := false
	for len(options) > 0 {
		var name []byte
		name, options, _ = bytes.Cut(options, []byte(","))
		name = bytes.TrimSpace(name)
		switch {
		case equalFold(name, "Upgrade"):
			upgrading = true
		case len(name) > 0 && !equalFold(name, "Content-Length") && !equalFold(name, "Host"):
			h.Lines = h.Lines.Without(string(name))
		}
	}
	if !upgrading {
		h.Upgrade = h.Upgrade[:0]
	}
}

var errBareLF = fmt.Errorf("%w: a line ends in LF, not CRLF", ErrMalformed)

// peekHead waits for a whole head of up to limit bytes, and returns it without consuming it.
func (c *Conn) peekHead(limit int) ([]byte, error) {
	if err := c.AwaitHead(); err != nil {
		return nil, err
	}
	if start, _ := c.in.Peek(c.in.Buffered()); len(start) > 0 {
		if err := foreignProtocol(start); err != nil {
			return nil, err
		}
	}
	return c.peekBlock(limit)
}

// peekBlock returns the next lines, up to and including the first empty one, and leaves them unread.
// ReadTimeout bounds the wait for them all together, unless KeepWaiting is set.
func (c *Conn) peekBlock(limit int) ([]byte, error) {
	var giveUpAt time.Time
	scanned := 0
	for {
		buffered, _ := c.in.Peek(min(c.in.Buffered(), limit))
		end, found := findEmptyLine(buffered, scanned)
		if found {
			return buffered[:end], nil
		}
		scanned = end

		if len(buffered) == limit {
			return nil, ErrHeadTooLarge
		}
		if len(buffered) == c.in.Size() { // the buffer is full, so a larger one takes over its bytes
			c.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(buffered), socketReader{c}), limit)
		}
		if giveUpAt.IsZero() {
			giveUpAt = time.Now().Add(c.ReadTimeout)
			defer func(timeout time.Duration) { c.ReadTimeout = timeout }(c.ReadTimeout)
		} else if c.KeepWaiting == nil {
			c.ReadTimeout = time.Until(giveUpAt)
		}
		if _, err := c.in.Peek(len(buffered) + 1); err != nil {
			return nil, unexpectedEOF(err)
		}
	}
}

// findEmptyLine looks at the whole lines of text from the offset start. It returns the offset after the first empty
// line, or if there is none, after the last whole line.
func findEmptyLine(text []byte, start int) (end int, found bool) {
	for {
		length := bytes.IndexByte(text[start:], '\n')
		if length < 0 {
			return start, false
		}
		empty := length == 0 || length == 1 && text[start] == '\r'
		start += length + 1
		if empty {
			return start, true
		}
	}
}

// unexpectedEOF turns io.EOF into io.ErrUnexpectedEOF.
func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
