package wire

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync"
)

// A recordSocket is the socket under TLS. Package tls writes each record of 16 KiB by itself, and a recordSocket can gather
// them into one write.
type recordSocket struct {
	net.Conn
	io io.ReadWriter // reads and writes the socket, by the fastest way that the system has

	// mu guards gathered, and is held during each write. TLS may write at any time, such as to change its keys.
	mu sync.Mutex
	// gathered is nil except during a call of gather.
	gathered *[]byte
}

// UnderTLS prepares a socket for [tls.Server] or [tls.Client].
func UnderTLS(socket net.Conn) net.Conn { return &recordSocket{Conn: socket, io: direct(socket)} }

// NetConn returns the socket itself.
func (s *recordSocket) NetConn() net.Conn { return s.Conn }

func (s *recordSocket) Read(p []byte) (int, error) { return s.io.Read(p) }

func (s *recordSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gathered == nil {
		return s.io.Write(p)
	}
	*s.gathered = append(*s.gathered, p...)
	return len(p), nil
}

const (
	recordSize = 16 << 10
	// maxGathered is how many bytes are encrypted before they are written. They should still be in the processor's cache then.
	maxGathered = 8 * recordSize
)

var gatherBuffers = sync.Pool{New: func() any { return new([]byte) }}

// gather writes p through secure, which lies on s, and sends the records together.
func (s *recordSocket) gather(secure *tls.Conn, p []byte) error {
	buffer := gatherBuffers.Get().(*[]byte)
	defer gatherBuffers.Put(buffer)
	*buffer = (*buffer)[:0]
	s.mu.Lock()
	s.gathered = buffer
	s.mu.Unlock()

	_, err := secure.Write(p)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathered = nil
	if err == nil {
		_, err = s.io.Write(*buffer)
	}
	return err
}

// WriteBatch is Write for many frames at once, which under TLS it sends in few system calls. After an error, a time-out
// included, the connection is of no more use.
func (c *Conn) WriteBatch(p []byte) error {
	secure, _ := c.socket.(*tls.Conn)
	var records *recordSocket
	if secure != nil && len(p) > recordSize {
		records, _ = secure.NetConn().(*recordSocket)
	}
	if records == nil {
		_, err := c.Write(p)
		return err
	}
	for part := range slices.Chunk(p, maxGathered) {
		c.renewWriteDeadline()
		if err := records.gather(secure, part); err != nil {
			return err
		}
	}
	return nil
}
