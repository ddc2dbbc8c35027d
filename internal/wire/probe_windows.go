package wire

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var wsaPoll = windows.NewLazySystemDLL("ws2_32.dll").NewProc("WSAPoll")

// inspect looks at a socket without waiting.
func inspect(fd uintptr) socketState {
	const pollError, pollReadNormal = 0x1, 0x100
	poll := struct {
		fd              uintptr
		events, revents int16
	}{fd: fd, events: pollReadNormal}
	n, _, _ := wsaPoll.Call(uintptr(unsafe.Pointer(&poll)), 1, 0)
	switch {
	case int32(n) <= 0:
		return quiet
	case poll.revents == pollReadNormal:
		return readable
	case poll.revents&pollError == 0:
		return ended
	default:
		return closed
	}
}
