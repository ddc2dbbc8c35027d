//go:build !linux

package location

import "os"

// canFreeParts is false, so each pack that is written here has one body.
const canFreeParts = false

func writeAll(file *os.File, buffers [][]byte) error { return writeRest(file, buffers, 0) }

func freeParts([]string) {}
