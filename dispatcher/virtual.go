package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Virtual drives a Core on a clock that its caller sets, so nothing waits. It has no goroutines:
// the same calls give the same fates at the same times. The shelf's store must read that clock too.
//
// Call the core's own methods for appends, commands and status, and then Settle.
type Virtual struct {
	*Core
	deliver   func(*Job) Outcome
	committer Committer
	fence     shelf.Fence
	jobs      []*Job
	checked   int // of the changes' moves, which put nothing into the index
}

// NewVirtual drives a core whose source nobody else uses. It acquires progress, which is that source's.
// The function deliver carries out each job, in no time.
func NewVirtual(ctx context.Context, core *Core, progress shelf.Progress, deliver func(*Job) Outcome) (*Virtual, error) {
	fence, err := progress.Acquire(ctx, 1, nil)
	if err != nil {
		return nil, err
	}
	return &Virtual{Core: core, deliver: deliver, committer: progress, fence: fence}, nil
}

// Settle does all that is due at now, and returns when more will be, or the zero time.
func (v *Virtual) Settle(ctx context.Context, now time.Time) (wake time.Time, err error) {
	for {
		if v.jobs, wake, err = v.Step(ctx, now, v.jobs[:0]); err != nil {
			return wake, err
		}
		again := v.Blocked() || !wake.IsZero() && !wake.After(now)
		for _, job := range v.jobs {
			v.Report(job, v.deliver(job), now)
		}
		again = again || !v.queueDue(now).IsZero() && v.rate.allows(now) // an outcome has freed a sender
		// A commit costs more than a delivery, so it waits until the core cannot go on without it.
		if v.Blocked() || v.deferring() {
			again, err = true, v.Store(ctx)
		}
		if err != nil || !again {
			return wake, err
		}
		if err := ctx.Err(); err != nil {
			return wake, err
		}
	}
}

// deferring reports whether a message is on its way into the index, where Step cannot see it yet.
func (v *Virtual) deferring() bool {
	unchecked := v.changes.moves[v.checked:]
	v.checked = len(v.changes.moves)
	return slices.ContainsFunc(unchecked, func(m shelf.Move) bool { return !m.To.IsZero() })
}

// Store commits all that has changed. A command needs that to take full effect.
func (v *Virtual) Store(ctx context.Context) error {
	commit, err := v.Changes()
	if err != nil {
		return err
	}
	commit.Fence, v.checked = v.fence, 0
	if err := v.committer.Commit(ctx, commit); err != nil {
		return err
	}
	v.Committed(commit)
	return nil
}
