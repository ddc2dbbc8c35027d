// Package disk keeps what devices send from filling a disk, since delivering needs writes too.
// It also sets files up for direct I/O.
package disk

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// maxReserve is the space that is kept free. On a small disk, a quarter of it is kept free instead.
const maxReserve = 512 << 20

// Usage describes a file system, in bytes.
type Usage struct{ Free, Total uint64 }

// Admit returns an error if so many more bytes would leave less than the reserve free.
func (u Usage) Admit(size uint64) error {
	if reserve := min(maxReserve, u.Total/4); u.Free < reserve+size {
		return fmt.Errorf("its disk has less than %s free", humanize.IBytes(reserve+size))
	}
	return nil
}
