//go:build !linux

package wire

import (
	"io"
	"net"
)

// SeesAcknowledgements is true where [Conn.Unacknowledged] works.
const SeesAcknowledgements = false

func unacknowledged(uintptr) bool { return false }
func unsent(uintptr) bool         { return false }

func direct(socket net.Conn) io.ReadWriter { return socket }

func inheritKeepAlive(*net.ListenConfig) {}

func newReceiver(in io.Reader) receiver { return newBufferedReceiver(in) }
