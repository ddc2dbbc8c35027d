package disk

import "golang.org/x/sys/unix"

// UseDirectIO makes an open file bypass the page cache, and reports whether its file system allows that.
func UseDirectIO(fd uintptr) bool {
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	if err != nil {
		return false
	}
	_, err = unix.FcntlInt(fd, unix.F_SETFL, flags|unix.O_DIRECT)
	return err == nil
}
