//go:build unix && !linux

package wire

import (
	"errors"

	"golang.org/x/sys/unix"
)

// inspect looks at a socket without waiting.
func inspect(fd uintptr) socketState {
	var b [1]byte
	n, _, err := unix.Recvfrom(int(fd), b[:], unix.MSG_PEEK)
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return quiet
	case n > 0:
		return readable
	case err == nil:
		return ended
	default:
		return closed
	}
}
