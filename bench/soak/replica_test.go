//go:build linux

package soak

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// A replica is one life of one process, with the devices' connections to it.
type replica struct {
	*rig.Process
	tls     *tls.Config // of the devices; nil if they use no TLS
	grpc    grpcrig.Client
	idle    chan *connection
	leaving atomic.Bool // its port may soon be another program's, so nobody must dial it
}

var errLeaving = errors.New("the replica is leaving")

// A connection is a device's, in any protocol.
type connection struct {
	net.Conn
	socket *net.TCPConn // beneath any TLS
	in     *bufio.Reader
}

// dial opens a connection, on which any TLS handshake offers these protocols.
func (r *replica) dial(protocols ...string) (*connection, error) {
	if r.leaving.Load() {
		return nil, errLeaving
	}
	socket, err := net.DialTimeout("tcp", r.Listen, rig.Patience)
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: socket, socket: socket.(*net.TCPConn)}
	if r.tls != nil {
		config := r.tls.Clone()
		config.NextProtos = protocols
		c.Conn = tls.Client(socket, config)
	}
	c.in = bufio.NewReader(c.Conn)
	return c, nil
}

// connect mostly returns a connection that has been used for HTTP before. It returns nil if the replica is going.
func (r *replica) connect() *connection {
	if !oneIn(10) {
		select {
		case c := <-r.idle:
			return c
		default:
		}
	}
	c, _ := r.dial() // the next sample notices a proxy that has died
	return c
}

func (r *replica) release(c *connection, a answer) {
	if !a.last {
		select {
		case r.idle <- c:
			return
		default:
		}
	}
	_ = c.Close()
}

// send writes text, and leaves the proxy [rig.Patience] to take and answer it.
func (c *connection) send(text string) error {
	_ = c.SetDeadline(time.Now().Add(rig.Patience)) // if the connection is closed, the write says so
	_, err := io.WriteString(c, text)
	return err
}

// An answer is that to an HTTP request.
type answer struct {
	status int
	header http.Header
	body   string
	last   bool // on its connection
}

func (c *connection) readAnswer() (answer, error) {
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{status: response.StatusCode, header: response.Header, body: string(body), last: response.Close}, err
}

// hangUp closes the connection, or resets it as a crash would.
func (c *connection) hangUp() {
	if oneIn(2) {
		_, _ = c.socket.SetLinger(0), c.socket.Close()
	} else {
		_ = c.Close()
	}
}
