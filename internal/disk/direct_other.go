//go:build !linux

package disk

import "errors"

// UseDirectIO reports that files are written through the page cache on this system.
func UseDirectIO(uintptr) bool { return false }

// WriteAndSync is only for files that use direct I/O, which none does on this system.
func WriteAndSync(uintptr, []byte, int64) error { return errors.ErrUnsupported }

func preferHugePages([]byte) {}
