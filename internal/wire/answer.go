package wire

import (
	"bytes"
	"net/http"
	"strconv"
)

// ReadAnswer reads the head of the final answer to a request with the given method. It is lenient, because refusing
// an answer makes the proxy send the message again. Its errors quote nothing from the answer.
func (c *Conn) ReadAnswer(h *Head, limit int, method []byte) error {
	var f framing
	h.Status = 0
	for !isFinal(h.Status) {
		raw, err := c.peekHead(limit)
		if err != nil {
			return err
		}
		blankStrays(raw)
		f, err = h.copyFrom(raw)
		if err != nil || !h.readStatusLine() {
			return ErrMalformed
		}
		_, _ = c.in.Discard(len(raw))
	}

	if err := h.readAnswerLength(&f); err != nil {
		return err
	}
	if !AnswerHasBody(method, h.Status) {
		h.Length = 0
	}
	h.Close = f.close || h.HTTP10 && !f.keepAlive || h.Length == UntilClose
	c.Body.begin(c, h.Length)
	return nil
}

// isFinal reports whether no further answer follows an answer with this status.
func isFinal(status int) bool {
	return status >= http.StatusOK || status == http.StatusSwitchingProtocols
}

// AnswerHasBody reports whether a body may follow an answer with this status to a request with this method.
func AnswerHasBody(method []byte, status int) bool {
	neverHasBody := status < http.StatusOK || status == http.StatusNoContent || status == http.StatusNotModified
	return !neverHasBody && string(method) != http.MethodHead
}

// readAnswerLength sets h.Length from the fields that frame an answer's body.
func (h *Head) readAnswerLength(f *framing) error {
	switch {
	case f.coding != nil && !equalFold(f.coding, "identity"):
		h.Lines = h.Lines.Without("Content-Length")
		h.Length = Chunked
		if !equalFold(f.coding, "chunked") {
			return ErrMalformed
		}
	case f.length != nil:
		text := f.length
		if f.irregular {
			text = h.Lines.Get("Content-Length") // this is what the device will see, with any folded line
		}
		n, err := strconv.ParseUint(string(text), 10, 63)
		if err != nil {
			return ErrMalformed
		}
		h.Length = int64(n)
	default:
		h.Length = UntilClose
	}
	return nil
}

// blankStrays replaces each NUL and each lone CR in a head by a space, because a device might end a line there
// (RFC 9110, 5.5).
func blankStrays(raw []byte) {
	for _, stray := range [...]byte{0, '\r'} {
		rest := raw
		for {
			i := bytes.IndexByte(rest, stray)
			if i < 0 {
				break
			}
			if stray == 0 || rest[i+1] != '\n' { // a head ends in LF, so a CR is never the last byte
				rest[i] = ' '
			}
			rest = rest[i+1:]
		}
	}
}

// readStatusLine reads a line such as "HTTP/1.0 200 OK", and makes it say HTTP/1.1. It reports whether the
// line is well formed.
func (h *Head) readStatusLine() bool {
	const ( // offsets into the line
		minor  = len("HTTP/1.")
		status = len("HTTP/1.1 ")
		end    = len("HTTP/1.1 200")
	)
	if len(h.Lines) <= end || !bytes.HasPrefix(h.Lines, []byte("HTTP/1.")) || h.Lines[end] > ' ' {
		return false
	}
	h.Status, _ = strconv.Atoi(string(h.Lines[status:end]))
	h.HTTP10 = h.Lines[minor] == '0'
	h.Lines[minor] = '1'
	return h.Status >= http.StatusContinue
}
