package wire

import "bytes"

// Peek waits for the next n bytes, and returns them without consuming them. It returns fewer if the connection ends first, or if
// its buffer cannot have so many. The bytes are valid until the next read.
func (c *Conn) Peek(n int) []byte {
	data, _ := c.in.Peek(n) // the next read meets the error again
	return data
}

// PeekHead is Peek for an HTTP head, with the empty line that ends it. It returns nil if there is no whole head.
func (c *Conn) PeekHead() []byte {
	const end = "\r\n\r\n"
	for n := c.in.Buffered(); ; n = max(n+1, c.in.Buffered()) {
		data := c.Peek(n)
		if i := bytes.Index(data, []byte(end)); i >= 0 {
			return data[:i+len(end)]
		}
		if len(data) < n || bytes.Contains(data, []byte("\n\n")) {
			return nil
		}
	}
}

// Discard consumes n bytes that Peek has returned.
func (c *Conn) Discard(n int) { _, _ = c.in.Discard(n) }
