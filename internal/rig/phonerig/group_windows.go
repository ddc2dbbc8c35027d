package phonerig

import "syscall"

// These only let the package compile: [Start] refuses every system but Linux.

func ownSession() *syscall.SysProcAttr { return nil }

func kill(int) {}

func groupOf(int) int { return 0 }
