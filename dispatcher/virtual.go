package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Virtual drives a Core on a clock that its caller sets, so nothing waits. It has no goroutines, so the same
// calls give the same fates at the same times. The shelf's store must read the same clock.
//
// Call the core's own methods for appends, commands and status, and then call RunDue.
type Virtual struct {
	*Core
	deliver   func(*Job) Outcome
	committer Committer
	fence     shelf.Fence
	// jobs is the buffer that each step reuses.
	jobs []*Job
	// movesChecked is how many of the core's uncommitted moves hasNewMoveToIndex has looked at.
	movesChecked int
}

// NewVirtual returns a driver for a core whose source nobody else uses. The argument progress must belong to that
// source, and NewVirtual acquires it. The function deliver carries out each job, which takes no virtual time.
func NewVirtual(ctx context.Context, core *Core, progress shelf.Progress, deliver func(*Job) Outcome) (*Virtual, error) {
	const onlyReplica = 1
	fence, err := progress.Acquire(ctx, onlyReplica, nil)
	if err != nil {
		return nil, err
	}
	return &Virtual{Core: core, deliver: deliver, committer: progress, fence: fence}, nil
}

// RunDue does all that is due at now. It returns when more will be due, or the zero time.
func (v *Virtual) RunDue(ctx context.Context, now time.Time) (next time.Time, err error) {
	for {
		v.jobs, next, err = v.Step(ctx, now, v.jobs[:0])
		if err != nil {
			return next, err
		}
		stepAgain := v.Blocked() || isDue(next, now)
		for _, job := range v.jobs {
			v.Report(job, v.deliver(job), now)
		}
		// An outcome may have let a sender's queue go on.
		if !v.queueDue(now).IsZero() && v.ratePacer.allows(now) {
			stepAgain = true
		}
		// A commit costs more than a delivery, so it is put off until the core cannot go on without it.
		if v.Blocked() || v.hasNewMoveToIndex() {
			if err := v.Commit(ctx); err != nil {
				return next, err
			}
			stepAgain = true
		}
		if !stepAgain {
			return next, nil
		}
		if err := ctx.Err(); err != nil {
			return next, err
		}
	}
}

// hasNewMoveToIndex reports whether a message has been moved to the index since the last call.
// Step cannot see such a message until the move is committed.
func (v *Virtual) hasNewMoveToIndex() bool {
	unchecked := v.changes.moves[v.movesChecked:]
	v.movesChecked = len(v.changes.moves)
	return slices.ContainsFunc(unchecked, func(m shelf.Move) bool { return !m.To.IsZero() })
}

// Commit commits all that has changed. A command takes full effect only after that.
func (v *Virtual) Commit(ctx context.Context) error {
	commit, err := v.Changes()
	if err != nil {
		return err
	}
	v.movesChecked = 0
	commit.Fence = v.fence
	if err := v.committer.Commit(ctx, commit); err != nil {
		return err
	}
	v.Committed(commit)
	return nil
}
