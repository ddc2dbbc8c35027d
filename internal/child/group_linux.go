package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// ownGroup gives a program a process group of its own. The death signal ends the program
// if this process is killed before killWithParent has taken effect.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// killWithParent has the kernel kill a group when this process ends, even by SIGKILL, or when release is called.
//
// It holds both ends of a pipe that nothing is written to. When one end closes, the kernel signals the
// owner of the other, and here the owner is the group and the signal is SIGKILL.
// Where any of that is refused, as in some sandboxes, the death signal still ends the program itself.
func killWithParent(group int) (release func()) {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return func() {}
	}
	for _, end := range ends {
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETOWN, -group)
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
	}
	return func() {
		_ = unix.Close(ends[0])
		_ = unix.Close(ends[1])
	}
}
