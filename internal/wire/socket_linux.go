package wire

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// inspect looks at a socket without waiting. It sees a close even behind unread bytes.
func inspect(fd uintptr) socketState {
	poll := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN | unix.POLLRDHUP}
	var noWait unix.Timespec
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	switch {
	case n == 0 || errno != 0:
		return quiet
	case poll.Revents == unix.POLLIN:
		return readable
	case poll.Revents&^(unix.POLLIN|unix.POLLRDHUP) == 0:
		return ended
	default:
		return closed
	}
}

// SeesAcknowledgements is true where [Conn.Unacknowledged] works.
const SeesAcknowledgements = true

func unacknowledged(fd uintptr) bool { return queued(fd, unix.SIOCOUTQ) }
func unsent(fd uintptr) bool         { return queued(fd, unix.SIOCOUTQNSD) }

// queued reports whether the send queue that an ioctl request measures has any bytes.
func queued(fd uintptr, request uint) bool {
	bytes, err := unix.IoctlGetInt(int(fd), request)
	return err == nil && bytes > 0
}

// direct returns a faster way to read and write a TCP socket. These calls never block, so they need
// not tell the scheduler, and recv and send skip the kernel's file layer. Waiting, deadlines and
// closing remain the runtime's.
func direct(socket net.Conn) io.ReadWriter {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return socket
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return socket
	}
	d := &directSocket{raw: raw}
	d.in.init(unix.SYS_RECVFROM, 0)
	d.out.init(unix.SYS_SENDTO, unix.MSG_NOSIGNAL)
	return d
}

// A directSocket reads and writes with raw system calls.
type directSocket struct {
	raw     syscall.RawConn
	in, out transfer
}

// A transfer is one direction's system call, with its argument and its results.
type transfer struct {
	try   func(fd uintptr) (done bool) // made once, so that a call allocates nothing
	p     []byte
	n     uintptr
	errno syscall.Errno
}

func (t *transfer) init(call, flags uintptr) {
	t.try = func(fd uintptr) bool {
		t.n, _, t.errno = unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.p))), uintptr(len(t.p)), flags, 0, 0)
		return t.errno != unix.EAGAIN
	}
}

// result returns what came of the last system call. The error err is from waiting for the socket.
func (t *transfer) result(name string, err error) (int, error) {
	t.p = nil
	if err != nil {
		return 0, err
	}
	if t.errno != 0 {
		return 0, os.NewSyscallError(name, t.errno)
	}
	return int(t.n), nil
}

func (d *directSocket) Read(p []byte) (int, error) {
	d.in.p = p
	n, err := d.in.result("recv", d.raw.Read(d.in.try))
	if n == 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (d *directSocket) Write(p []byte) (written int, err error) {
	for written < len(p) {
		d.out.p = p[written:]
		n, err := d.out.result("send", d.raw.Write(d.out.try))
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// newReceiver returns the best receiver for what direct has returned.
func newReceiver(in io.Reader) receiver {
	d, ok := in.(*directSocket)
	if !ok {
		return newBufferedReceiver(in)
	}
	r := &borrowingReceiver{socket: d}
	r.try = r.tryReceive
	return r
}

type receiveBuffer [256 << 10]byte

var receiveBuffers = sync.Pool{New: func() any { return new(receiveBuffer) }}

// A borrowingReceiver has a buffer only while there is input. So reads can be large, and an idle connection takes no memory.
type borrowingReceiver struct {
	socket *directSocket
	buffer *receiveBuffer
	try    func(fd uintptr) (done bool) // tryReceive, bound once
}

func (r *borrowingReceiver) tryReceive(fd uintptr) (done bool) {
	r.buffer = receiveBuffers.Get().(*receiveBuffer)
	r.socket.in.p = r.buffer[:]
	done = r.socket.in.try(fd)
	if !done {
		r.giveBack()
	}
	return done
}

func (r *borrowingReceiver) giveBack() {
	if r.buffer != nil {
		receiveBuffers.Put(r.buffer)
		r.buffer, r.socket.in.p = nil, nil
	}
}

func (r *borrowingReceiver) receive() ([]byte, error) {
	r.giveBack()
	n, err := r.socket.in.result("recv", r.socket.raw.Read(r.try))
	if n == 0 {
		r.giveBack()
		return nil, cmp.Or(err, io.EOF)
	}
	return r.buffer[:n], nil
}

// inheritKeepAlive sets Go's usual keep-alive options on a listener, whose sockets inherit them. That saves four system
// calls for each connection.
func inheritKeepAlive(config *net.ListenConfig) {
	config.KeepAlive = -1
	config.Control = func(_, _ string, c syscall.RawConn) (err error) {
		const seconds, probes = 15, 9
		controlErr := c.Control(func(fd uintptr) {
			err = errors.Join(
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, seconds),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, seconds),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPCNT, probes),
			)
		})
		return errors.Join(controlErr, err)
	}
}
