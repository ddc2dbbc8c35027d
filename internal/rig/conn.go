package rig

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"strconv"
	"strings"
	"time"
)

// A Message is a request or an answer as it crossed the wire.
type Message struct {
	Head    string // exactly as sent, including the final empty line
	Status  int    // zero for a request
	Header  http.Header
	Body    string // without the framing of chunks
	Trailer http.Header
	At      time.Time // when the head had arrived
}

// ID returns the message's X-Deviceflow-Id.
func (m *Message) ID() string { return m.Header.Get("X-Deviceflow-Id") }

// Head joins a first line and header fields into a head.
func Head(lines ...string) string { return strings.Join(lines, "\r\n") + "\r\n\r\n" }

// Request returns the text of a request. Line is its method and target, and each field is "Name: value".
func Request(line, body string, fields ...string) string {
	lines := append([]string{line + " HTTP/1.1", "Host: cloud.test"}, fields...)
	return Head(append(lines, fmt.Sprint("Content-Length: ", len(body)))...) + body
}

// Answer returns the text of an answer.
func Answer(status int, body string, fields ...string) string {
	lines := append([]string{fmt.Sprint("HTTP/1.1 ", status, " ", http.StatusText(status))}, fields...)
	return Head(append(lines, fmt.Sprint("Content-Length: ", len(body)))...) + body
}

// Chunk frames data as one chunk.
func Chunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }

// A Conn reads HTTP/1.1 without normalising it, and shares no code with the proxy.
// Its methods return errors, so any goroutine may use it.
type Conn struct {
	socket *net.TCPConn
	in     *bufio.Reader
}

func newConn(socket net.Conn) *Conn { return &Conn{socket.(*net.TCPConn), bufio.NewReader(socket)} }

// Dial connects to an address.
func Dial(address string) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", address, Patience)
	if err != nil {
		return nil, err
	}
	return newConn(socket), nil
}

// extendDeadline gives the next operation Patience to finish. If the socket is closed, that operation reports it.
func (c *Conn) extendDeadline() { _ = c.socket.SetDeadline(time.Now().Add(Patience)) }

// Send writes text to the connection.
func (c *Conn) Send(text string) error {
	c.extendDeadline()
	_, err := io.WriteString(c.socket, text)
	return err
}

func (c *Conn) Read(p []byte) (int, error) {
	c.extendDeadline()
	return c.in.Read(p)
}

// ReadHead reads the head of the next message.
func (c *Conn) ReadHead() (*Message, error) {
	c.extendDeadline()
	m := &Message{}
	for !strings.HasSuffix(m.Head, "\r\n\r\n") {
		line, err := c.in.ReadString('\n')
		m.Head += line
		if err != nil {
			return m, err
		}
	}
	m.At = time.Now()
	first, fields, _ := strings.Cut(m.Head, "\r\n")
	_, _ = fmt.Sscanf(first, "HTTP/1.1 %d", &m.Status) // A request has no status.
	header, err := textproto.NewReader(bufio.NewReader(strings.NewReader(fields))).ReadMIMEHeader()
	m.Header = http.Header(header)
	return m, err
}

// ReadBody reads the body that m's head announces.
func (c *Conn) ReadBody(m *Message) error {
	if m.Status/100 == 1 || m.Status == http.StatusNoContent || m.Status == http.StatusNotModified {
		return nil // These answers never have a body.
	}
	c.extendDeadline()
	length, lengthErr := strconv.ParseInt(m.Header.Get("Content-Length"), 10, 64)
	var body strings.Builder
	var err error
	switch {
	case strings.HasSuffix(m.Header.Get("Transfer-Encoding"), "chunked"):
		m.Trailer, err = c.readChunks(&body)
	case lengthErr == nil:
		_, err = io.CopyN(&body, c.in, length)
	case m.Status != 0: // An answer with no length ends with its connection.
		_, err = io.Copy(&body, c.in)
	}
	m.Body = body.String()
	return err
}

// readChunks copies a chunked body to w, and returns its trailer.
func (c *Conn) readChunks(w io.Writer) (http.Header, error) {
	if _, err := io.Copy(w, httputil.NewChunkedReader(c.in)); err != nil {
		return nil, err
	}
	trailer, err := textproto.NewReader(c.in).ReadMIMEHeader()
	return http.Header(trailer), err
}

// ReadMessage reads the next message whole. On an error it returns what had arrived.
func (c *Conn) ReadMessage() (*Message, error) {
	m, err := c.ReadHead()
	if err == nil {
		err = c.ReadBody(m)
	}
	return m, err
}

// RoundTrip sends a request and reads its answer.
func (c *Conn) RoundTrip(request string) (*Message, error) {
	if err := c.Send(request); err != nil {
		return nil, err
	}
	return c.ReadMessage()
}

// Close closes the connection.
func (c *Conn) Close() { _ = c.socket.Close() }

// CloseWrite tells the peer that nothing more will come, and goes on listening.
func (c *Conn) CloseWrite() { _ = c.socket.CloseWrite() }

// Reset closes the connection as a crash would.
func (c *Conn) Reset() {
	_ = c.socket.SetLinger(0)
	c.Close()
}
