//go:build unix

package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Of measures the file system on which dir lies.
func Of(dir string) (Usage, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return Usage{Free: stat.Bavail * uint64(stat.Bsize), Total: stat.Blocks * uint64(stat.Bsize)}, err
}

// IsFull reports whether an error comes from a disk, or a quota, that has no room left.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
