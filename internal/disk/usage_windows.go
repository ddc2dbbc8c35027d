package disk

import "golang.org/x/sys/windows"

// Of measures the file system on which dir lies.
func Of(dir string) (u Usage, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &u.Free, &u.Total, nil)
	}
	return u, err
}
