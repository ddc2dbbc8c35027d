package flow

import (
	"context"
	"fmt"
	"time"
)

// A flow whose stored settings or state are damaged stops, and the others go on. Its messages stay on its
// shelf, for the operator to restore or to remove.

// repairGap is how often a stopped flow's state is read again, in case it has been restored.
const repairGap = 10 * time.Second

const damageAdvice = "restore the shelf from a copy, or delete the flow and its messages with DELETE /v1/flows/ID?force=true"

// setUnreadable stops a flow whose record cannot be used. What it matches is not known, so it takes nothing.
func (f *flow) setUnreadable(stored []byte, cause error) {
	f.log.Error("the flow's stored settings are damaged, so it takes no requests; give it again in the file or through the API", "error", cause)
	given := Flow{ID: f.id}
	f.settings.Store(&settings{
		compiled: &compiled{Flow: given}, stored: stored, etag: etagOf(record{Flow: given}), unreadable: true,
		record: record{Flow: given, Stopped: "its stored settings are damaged: " + cause.Error()},
	})
	f.proxy.sorter.Reject(&f.held)
}

// markStopped stores why each of some flows has stopped, or "" for one that runs again, so that all
// replicas refuse its requests. It needs changing held.
func (p *Proxy) markStopped(ctx context.Context, causes map[string]string) error {
	if len(causes) == 0 {
		return nil
	}
	return p.change(ctx, func(c *catalog) (edits, error) {
		e := edits{}
		for id, cause := range causes {
			if f := c.byID[id]; f != nil && !f.settings.Load().unreadable {
				r := f.settings.Load().record
				r.Stopped = cause
				e[id] = &r
			}
		}
		return e, nil
	})
}

// stopped returns an error if the flow has stopped.
func (f *flow) stopped() error {
	if cause := f.settings.Load().record.Stopped; cause != "" {
		return fmt.Errorf("flow %s has stopped: %s; %s", f.id, cause, damageAdvice)
	}
	return nil
}
