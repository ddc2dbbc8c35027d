//go:build !linux

package disk

// UseDirectIO reports that files are written through the page cache on this system.
func UseDirectIO(uintptr) bool { return false }
