package disk

import (
	"errors"

	"golang.org/x/sys/windows"
)

// Of measures the file system on which dir lies.
func Of(dir string) (u Usage, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &u.Free, &u.Total, nil)
	}
	return u, err
}

// IsFull reports whether an error comes from a disk that has no room left.
func IsFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}
