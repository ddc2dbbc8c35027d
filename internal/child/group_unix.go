//go:build unix

package child

import (
	"os"
	"syscall"
)

func killGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // the group may be empty already
	_ = leader.Kill()                              // the leader may have left it
}
