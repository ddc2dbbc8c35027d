package wire

import (
	"bytes"
	"net/http"
	"strconv"
)

// ReadAnswer reads the head of the final answer to a request with the given method. It is lenient,
// since an answer that is refused has the message sent again. Its errors quote nothing.
func (c *Conn) ReadAnswer(h *Head, limit int, method []byte) error {
	var f framing
	for h.Status = 0; h.Status < http.StatusOK && h.Status != http.StatusSwitchingProtocols; {
		raw, err := c.peekHead(limit)
		if err != nil {
			return err
		}
		blankStrays(raw)
		if f, err = h.copyFrom(raw); err != nil || !h.readStatusLine() {
			return ErrMalformed
		}
		_, _ = c.in.Discard(len(raw))
	}

	h.Length, h.Close = UntilClose, f.close || h.HTTP10 && !f.keepAlive
	switch {
	case f.coding != nil && !is(f.coding, "identity"):
		h.Lines, h.Length = h.Lines.Without("Content-Length"), Chunked
		if !is(f.coding, "chunked") {
			return ErrMalformed
		}
	case f.length != nil:
		if f.sloppy {
			f.length = h.Lines.Get("Content-Length") // as the device will see it, with any folded line
		}
		n, err := strconv.ParseUint(string(f.length), 10, 63)
		h.Length = int64(n)
		if err != nil {
			return ErrMalformed
		}
	}
	if string(method) == http.MethodHead || h.Status < http.StatusOK || h.Status == http.StatusNoContent || h.Status == http.StatusNotModified {
		h.Length = 0
	}
	h.Close = h.Close || h.Length == UntilClose
	c.Body.begin(c, h.Length)
	return nil
}

// blankStrays puts a space for each NUL and lone CR of a head, at which a device might end a line
// (RFC 9110, 5.5).
func blankStrays(raw []byte) {
	for _, stray := range [...]byte{0, '\r'} {
		for rest := raw; ; {
			i := bytes.IndexByte(rest, stray)
			if i < 0 {
				break
			}
			if stray == 0 || rest[i+1] != '\n' { // a head ends in LF
				rest[i] = ' '
			}
			rest = rest[i+1:]
		}
	}
}

// readStatusLine reads a line such as "HTTP/1.0 200 OK", and makes it say HTTP/1.1.
func (h *Head) readStatusLine() bool {
	const minor, status, end = len("HTTP/1."), len("HTTP/1.1 "), len("HTTP/1.1 200")
	if len(h.Lines) <= end || !bytes.HasPrefix(h.Lines, []byte("HTTP/1.")) || h.Lines[end] > ' ' {
		return false
	}
	h.Status, _ = strconv.Atoi(string(h.Lines[status:end]))
	h.HTTP10, h.Lines[minor] = h.Lines[minor] == '0', '1'
	return h.Status >= http.StatusContinue
}
