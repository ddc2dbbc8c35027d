package wire_test

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/wire"
)

// acceptedOptions closes l.
func acceptedOptions(l net.Listener) (values [5]int) {
	defer l.Close()
	defer expect.Must(net.Dial("tcp", l.Addr().String())).Close()
	accepted := expect.Must(l.Accept()).(*net.TCPConn)
	defer accepted.Close()
	expect.Must(0, expect.Must(accepted.SyscallConn()).Control(func(fd uintptr) {
		values[0] = expect.Must(unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE))
		for i, option := range []int{unix.TCP_KEEPIDLE, unix.TCP_KEEPINTVL, unix.TCP_KEEPCNT, unix.TCP_NODELAY} {
			values[i+1] = expect.Must(unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, option))
		}
	}))
	return values
}

// Only keep-alive finds a held device that has vanished without closing.
func TestAcceptedSocketsHaveGosUsualOptions(t *testing.T) {
	got := acceptedOptions(expect.Must(wire.Listen(t.Context(), "127.0.0.1:0")))
	want := acceptedOptions(expect.Must(net.Listen("tcp", "127.0.0.1:0")))
	if got != want || got[0] == 0 {
		t.Errorf("the options are %v, want %v", got, want)
	}
}
