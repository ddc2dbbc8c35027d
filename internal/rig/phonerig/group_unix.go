//go:build unix

package phonerig

import "syscall"

func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func kill(target int) { _ = syscall.Kill(target, syscall.SIGKILL) } // it may have ended

// groupOf returns the process group of a target of kill(2): a process, or a group as a negative number.
func groupOf(target int) int {
	if target <= 0 {
		return -target
	}
	group, _ := syscall.Getpgid(target)
	return group
}
