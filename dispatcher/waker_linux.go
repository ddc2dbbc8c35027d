package dispatcher

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type timerFile struct {
	*os.File
	raw syscall.RawConn
}

func newKernelTimer() kernelTimer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil
	}
	t := timerFile{File: os.NewFile(uintptr(fd), "timerfd")}
	t.raw, _ = t.SyscallConn() // fails only on a nil file
	return t
}

// set has nothing to report: if it fails, Go's timer rings a little later.
func (t timerFile) set(wait time.Duration) {
	_ = t.raw.Control(func(fd uintptr) {
		_ = unix.TimerfdSettime(int(fd), 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil)
	})
}

func (t timerFile) wait() error {
	var rings [8]byte
	_, err := t.Read(rings[:])
	return err
}
