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
	Lines  Lines
	Length int64 // of the body that follows, or Chunked or UntilClose
	Status int   // of an answer

	Close           bool          // the sender will not use the connection again
	HTTP10          bool          // the sender speaks HTTP/1.0
	ExpectsContinue bool          // the sender waits for 100 Continue
	KeepAlive       time.Duration // how long the sender lets the connection idle; zero if it does not say
	Upgrade         []byte        // the protocol that the sender asks for or switches to
}

// framing is what a head says of its body and connection. Its slices are those of the raw head.
type framing struct {
	length, coding   []byte // nil if absent
	close, keepAlive bool
	sloppy           bool // a line was folded, or lacked its CR
}

// copyFrom fills h's Lines, ExpectsContinue and Upgrade from a raw head.
func (h *Head) copyFrom(raw []byte) (f framing, err error) {
	h.Lines, h.Upgrade, h.ExpectsContinue, h.KeepAlive = h.Lines[:0], h.Upgrade[:0], false, 0
	var options []byte // of Connection, other than the everyday two
	for kept := false; len(raw) > 0; {
		end := bytes.IndexByte(raw, '\n')
		line, proper := bytes.CutSuffix(raw[:end], []byte("\r"))
		raw, f.sloppy = raw[end+1:], f.sloppy || !proper
		switch colon := bytes.IndexByte(line, ':'); {
		case len(line) == 0:
		case len(h.Lines) == 0:
			h.Lines = append(append(h.Lines, line...), crlf...)
		case line[0] == ' ' || line[0] == '\t':
			f.sloppy = true
			if kept {
				h.Lines = append(append(h.Lines[:len(h.Lines)-len(crlf)], line...), crlf...)
			}
		case colon < 1 || line[colon-1] == '\t' || bytes.IndexByte(line[:colon], ' ') >= 0:
			return f, fmt.Errorf("%w: a header line is not `Name: value`", ErrMalformed)
		default:
			if kept, err = h.readField(line[:colon], line[colon+1:], &f, &options); err != nil {
				return f, err
			} else if kept {
				h.Lines = append(append(h.Lines, line...), crlf...)
			}
		}
	}
	h.applyOptions(options)
	return f, nil
}

// readField reports whether a field is end-to-end, and notes what it says of this hop.
func (h *Head) readField(name, value []byte, f *framing, options *[]byte) (endToEnd bool, err error) {
	trimmed := func() []byte { return bytes.Trim(value, " \t") }
	switch {
	case is(name, "Content-Length"):
		first := f.length
		f.length = trimmed()
		if f.length == nil || first != nil && !bytes.Equal(first, f.length) {
			return false, fmt.Errorf("%w: Content-Length is empty, or is given in two ways", ErrMalformed)
		}
		return first == nil, nil
	case is(name, "Transfer-Encoding"):
		f.coding = append(f.coding, trimmed()...)
	case is(name, "Connection"):
		for option := range bytes.SplitSeq(value, []byte(",")) {
			option = bytes.TrimSpace(option)
			switch {
			case is(option, "close"):
				f.close = true
			case is(option, "keep-alive"):
				f.keepAlive = true
			default:
				*options = append(append(*options, option...), ',')
			}
		}
	case is(name, "Expect"):
		h.ExpectsContinue = is(trimmed(), "100-continue")
	case is(name, "Upgrade"):
		h.Upgrade = append(h.Upgrade[:0], trimmed()...)
	case is(name, "Keep-Alive"):
		h.KeepAlive = keepAliveTimeout(value)
	case is(name, "TE"), is(name, "Trailer"),
		is(name, "Proxy-Connection"), is(name, "Proxy-Authenticate"), is(name, "Proxy-Authorization"):
	default:
		return true, nil
	}
	return false, nil
}

// keepAliveTimeout reads a value such as "timeout=5, max=100".
func keepAliveTimeout(value []byte) time.Duration {
	for parameter := range bytes.SplitSeq(value, []byte(",")) {
		if name, number, _ := bytes.Cut(bytes.TrimSpace(parameter), []byte("=")); is(name, "timeout") {
			seconds, _ := strconv.ParseUint(string(number), 10, 31) // zero if it is malformed
			return time.Duration(seconds) * time.Second
		}
	}
	return 0
}

// applyOptions removes the fields that Connection names. It cannot name away framing or routing.
func (h *Head) applyOptions(options []byte) {
	upgrading := false
	for len(options) > 0 {
		var name []byte
		name, options, _ = bytes.Cut(options, []byte(","))
		name = bytes.TrimSpace(name)
		switch {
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
func (c *Conn) peekBlock(limit int) ([]byte, error) {
	var giveUp time.Time
	for start := 0; ; { // of the line that has not ended yet
		buffered, _ := c.in.Peek(min(c.in.Buffered(), limit))
		for length := bytes.IndexByte(buffered[start:], '\n'); length >= 0; length = bytes.IndexByte(buffered[start:], '\n') {
			empty := length == 0 || length == 1 && buffered[start] == '\r'
			start += length + 1
			if empty {
				return buffered[:start], nil
			}
		}
		switch {
		case len(buffered) == limit:
			return nil, ErrHeadTooLarge
		case len(buffered) == c.in.Size():
			c.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(buffered), socketReader{c}), limit)
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(c.ReadTimeout)
			defer func(timeout time.Duration) { c.ReadTimeout = timeout }(c.ReadTimeout)
		} else if c.KeepWaiting == nil {
			c.ReadTimeout = time.Until(giveUp)
		}
		if _, err := c.in.Peek(len(buffered) + 1); err != nil {
			return nil, unexpected(err)
		}
	}
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
