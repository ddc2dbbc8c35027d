package phonerig

import "syscall"

// These only let the package compile: [Start] refuses every system but Linux.

func ownSession() *syscall.SysProcAttr { return nil }

func killGroup(int) {}
