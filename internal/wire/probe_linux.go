package wire

import "golang.org/x/sys/unix"

// inspect sees a close even behind unread bytes.
func inspect(fd uintptr) socketState {
	poll := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN | unix.POLLRDHUP}}
	switch n, _ := unix.Poll(poll[:], 0); {
	case n <= 0:
		return quiet
	case poll[0].Revents == unix.POLLIN:
		return readable
	default:
		return closed
	}
}
