package wire

import "net"

// NewReceivingConn is NewConn for a socket that is read only through [Conn.Receive], and so needs no buffer for heads.
// The methods that look at the socket, such as [Conn.Quiet], do not work on it.
func NewReceivingConn(socket net.Conn) *Conn {
	c := &Conn{socket: socket, io: direct(socket)}
	c.receiver = newReceiver(c.io)
	return c
}
