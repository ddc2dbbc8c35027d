//go:build !linux

package wire

import (
	"io"
	"net"
)

func direct(socket net.Conn) io.ReadWriter { return socket }

func keepAliveOnce(*net.ListenConfig) {}
