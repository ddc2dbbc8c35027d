package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// UseDirectIO makes an open file bypass the page cache, and reports whether its file system allows that.
func UseDirectIO(fd uintptr) bool {
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	if err != nil {
		return false
	}
	_, err = unix.FcntlInt(fd, unix.F_SETFL, flags|unix.O_DIRECT)
	return err == nil
}

// WriteAndSync writes data at an offset of a file, and returns once that is on the disk. It takes one system call for
// both, and each call that blocks costs Go several switches between threads.
func WriteAndSync(fd uintptr, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwritev2(int(fd), [][]byte{data}, offset, unix.RWF_DSYNC)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return os.NewSyscallError("pwritev2", err)
		}
		data = data[n:]
		offset += int64(n)
	}
	return nil
}

func preferHugePages(buffer []byte) {
	_ = unix.Madvise(buffer, unix.MADV_HUGEPAGE) // The buffer works without them.
}
