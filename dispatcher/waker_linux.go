package dispatcher

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A timerFile is a kernelTimer made of a timerfd. The file is non-blocking, so Go's poller watches it.
type timerFile struct {
	*os.File
	raw syscall.RawConn
}

// newKernelTimer returns nil if the kernel refuses to make a timer.
func newKernelTimer() kernelTimer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil
	}
	t := timerFile{File: os.NewFile(uintptr(fd), "timerfd")}
	t.raw, _ = t.SyscallConn() // This fails only on a nil file.
	return t
}

// set ignores errors, since their only effect is that Go's timer fires a little later.
func (t timerFile) set(wait time.Duration) {
	_ = t.raw.Control(func(fd uintptr) {
		_ = unix.TimerfdSettime(int(fd), 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil)
	})
}

func (t timerFile) wait() error {
	var expirations [8]byte
	_, err := t.Read(expirations[:])
	return err
}
