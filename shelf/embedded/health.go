package embedded

import (
	"context"
	"errors"
	"fmt"

	"github.com/simdc/deviceflow/internal/disk"
)

// Check implements [local.Engine].
func (e *engine) Check() error {
	if err := e.permanentErr.Load(); err != nil {
		return *err
	}
	if err := e.temporaryErr.Load(); err != nil {
		return *err
	}
	return nil
}

// failForGood ends all writing, and returns the error that says so. After a failed sync nobody knows
// what the disk holds, until a restart has read it again.
func (e *engine) failForGood(cause error) error {
	err := fmt.Errorf("the shelf cannot write, and takes nothing more until it is restarted: %w", cause)
	if e.permanentErr.CompareAndSwap(nil, &err) {
		e.log.Error("refusing messages", "error", err)
	}
	return err
}

// failForNow refuses new messages until checkDisk next finds enough free space. Commits go on, since they free space.
func (e *engine) failForNow(cause error) {
	if errors.Is(cause, context.Canceled) {
		return // The engine is closing.
	}
	err := fmt.Errorf("the shelf cannot write: %w", cause)
	previous := e.temporaryErr.Swap(&err)
	if previous == nil {
		e.log.Error("refusing messages for now", "error", err)
	}
}

// checkDisk refuses new messages if the disk is down to its reserve. Otherwise it clears any temporary error.
// A disk that cannot be measured counts as having room.
func (e *engine) checkDisk() {
	if usage, err := e.fs.GetDiskUsage(e.dir); err == nil {
		space := disk.Usage{Free: usage.AvailBytes, Total: usage.TotalBytes}
		if err := space.Admit(0); err != nil {
			e.failForNow(err)
			return
		}
	}
	previous := e.temporaryErr.Swap(nil)
	if previous != nil {
		e.log.Info("the shelf takes messages again")
	}
}
