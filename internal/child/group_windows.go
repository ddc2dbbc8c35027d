package child

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// killGroup ends a program and its descendants, if the program still lives. Windows finds descendants
// only through a living parent, and a dead parent's id may be in use again.
func killGroup(leader *os.Process) {
	err := leader.WithHandle(func(uintptr) {
		_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(leader.Pid)).Run()
	})
	if err == nil {
		_ = leader.Kill()
	}
}
