//go:build unix

package wire

import "syscall"

// FileLimit returns how many files the process may have open. Go has already raised the soft
// limit as far as it can.
func FileLimit() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // fails only on a bad argument
	return int(min(limit.Cur, 1<<20))
}
