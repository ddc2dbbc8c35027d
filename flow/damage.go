package flow

import (
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/shelf"
)

// A flow whose stored settings or state are damaged stops, and the others go on. Its messages stay on its
// shelf, for the operator to restore or to remove.

// repairInterval is how often a stopped flow's state is read again, in case it has been restored.
const repairInterval = 10 * time.Second

const damageAdvice = "restore the shelf from a copy, or delete the flow and its messages with DELETE /v1/flows/ID?force=true"

// setUnreadable stops a flow whose record cannot be used. What it matches is not known, so it takes no requests.
func (f *runningFlow) setUnreadable(encoded []byte, cause error) {
	f.log.Error("the flow's stored settings are damaged, so it takes no requests; give it again in the file or through the API",
		"error", cause)
	r := record{Flow: Flow{ID: f.id}, Stopped: "its stored settings are damaged: " + cause.Error()}
	f.current.Store(&settings{Compiled: &config.Compiled{Flow: r.Flow}, record: r, encoded: encoded, etag: etagOf(r), unreadable: true})
	f.rejectHeld()
}

// logStopped says that damage has stopped the flow. It says nothing if the whole store is unusable, which has been logged already.
func (f *runningFlow) logStopped(cause error) {
	if whyUnusable(f.services.store) == nil {
		f.log.Error("the flow has stopped, and refuses requests; "+damageAdvice, "error", cause)
	}
}

// damageErr returns why damage has stopped the flow, or nil if it has not.
func (f *runningFlow) damageErr() error {
	if err := whyUnusable(f.services.store); err != nil {
		return fmt.Errorf("flow %s has stopped: %w", f.id, err)
	}
	if cause := f.settings().record.Stopped; cause != "" {
		return fmt.Errorf("flow %s has stopped: %s; %s", f.id, cause, damageAdvice)
	}
	return nil
}

// repaired stands in place of a cause of damage, for a flow that has none any more.
const repaired = ""

// setStopped stores why some flows have stopped, by id, so that all replicas refuse their requests.
// The cause repaired marks a flow as running again.
func (c *catalog) setStopped(ctx context.Context, causes map[string]string) error {
	if len(causes) == 0 {
		return nil
	}
	return c.update(ctx, func(current *snapshot) (edits, error) {
		e := edits{}
		for id, cause := range causes {
			if f := current.byID[id]; f != nil && !f.settings().unreadable {
				r := f.settings().record
				r.Stopped = cause
				e[id] = &r
			}
		}
		return e, nil
	})
}

// storeDamage describes the damage that a store has found in its files, or returns nil. The flows go on around it.
func storeDamage(store shelf.Store) error {
	reporter, reports := store.(shelf.DamageReporter)
	if !reports {
		return nil
	}
	return reporter.Damage()
}
