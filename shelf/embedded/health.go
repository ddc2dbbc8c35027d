package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/disk"
)

// retryInterval is how often a write that found the disk full is tried again.
const retryInterval = 200 * time.Millisecond

// health says whether an engine can take messages. It is safe for concurrent use.
type health struct {
	log *slog.Logger
	// started says that the engine has been opened. Until then, failures are returned and not waited out.
	started atomic.Bool
	// permanentErr is set by failForGood, and temporaryErr by failForNow.
	permanentErr, temporaryErr atomic.Pointer[error]
	// stalled counts the writes that wait for the disk to recover.
	stalled atomic.Int32
}

func (h *health) permanent() error {
	if err := h.permanentErr.Load(); err != nil {
		return *err
	}
	return nil
}

func (h *health) check() error {
	if err := h.temporaryErr.Load(); err != nil && h.permanent() == nil {
		return *err
	}
	return h.permanent()
}

// failForGood ends all writing, and returns the error that says so. After a failed sync nobody knows
// what the disk holds, until a restart has read it again.
func (h *health) failForGood(cause error) error {
	err := cause
	if !errors.Is(cause, ErrNeedsRepair) {
		err = fmt.Errorf("the shelf takes nothing more until it is restarted: %w", cause)
	}
	if h.permanentErr.CompareAndSwap(nil, &err) {
		h.log.Error("refusing messages", "error", err)
	}
	return h.permanent()
}

// failForNow refuses new messages until the disk is next found to have room. Commits go on, since they free space.
func (h *health) failForNow(cause error) {
	if errors.Is(cause, context.Canceled) {
		return // The engine is closing.
	}
	err := fmt.Errorf("the shelf cannot write: %w", cause)
	if previous := h.temporaryErr.Swap(&err); previous == nil {
		h.log.Error("refusing messages for now", "error", err)
	}
}

// refuse returns the error of a write that changed nothing. If the disk is full, it spares later messages the attempt.
func (h *health) refuse(cause error) error {
	if disk.IsFull(cause) {
		h.failForNow(cause)
	}
	return cause
}

// observe refuses new messages if the disk is down to its reserve. Otherwise it clears any temporary error.
func (h *health) observe(space disk.Usage) {
	if err := space.Admit(0); err != nil {
		h.failForNow(err)
		return
	}
	if h.stalled.Load() == 0 && h.temporaryErr.Swap(nil) != nil {
		h.log.Info("the shelf takes messages again")
	}
}

// retry runs a write until it succeeds, or fails for another cause than a full disk.
func (h *health) retry(write func() error) error { return h.retryWhile(disk.IsFull, write) }

// retryWhile runs a write again and again, for as long as it fails with an error that may pass.
func (h *health) retryWhile(mayPass func(error) bool, write func() error) error {
	err := write()
	if err == nil || !h.started.Load() {
		return err
	}
	h.stalled.Add(1)
	defer h.stalled.Add(-1)
	for err != nil && mayPass(err) {
		h.failForNow(err)
		time.Sleep(retryInterval)
		err = write()
	}
	return err
}

// haltOn never returns if it is given an error after the engine has started. It is for a goroutine of Pebble's,
// which would end the process if it saw that error.
func (h *health) haltOn(err error) error {
	if err == nil || !h.started.Load() {
		return err
	}
	_ = h.failForGood(err)
	h.stalled.Add(1)
	select {}
}

// unlessStalled waits for the result of some work, but gives up if a write is waiting for the disk.
func (h *health) unlessStalled(result <-chan error) error {
	for tick := time.Tick(retryInterval); ; {
		select {
		case err := <-result:
			return err
		case <-tick:
			if err := h.check(); err != nil && h.stalled.Load() > 0 {
				return err
			}
		}
	}
}
