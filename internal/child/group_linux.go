package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// The death signal ends the program if this process is killed before the group is tethered.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// tether has the kernel kill a group when this process ends, even by SIGKILL, or at cut.
//
// It holds both ends of a pipe that nothing is written to. When one end closes, the kernel signals the
// owner of the other, and here the owner is the group and the signal is SIGKILL.
// Where any of that is refused, as in some sandboxes, the death signal still ends the program itself.
func tether(group int) (cut func()) {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return func() {}
	}
	for _, end := range ends {
		for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			_, _ = unix.FcntlInt(uintptr(end), setting[0], setting[1])
		}
	}
	return func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }
}
