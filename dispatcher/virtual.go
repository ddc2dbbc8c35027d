package dispatcher

import (
	"context"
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
	// movesChecked is how many of the core's uncommitted moves updateCommitBy has looked at.
	movesChecked int
	// commitBy is when the core next needs a commit to go on. It is zero if no message waits for one.
	commitBy time.Time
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
	if isDue(v.commitBy, now) {
		if err := v.Commit(ctx); err != nil {
			return next, err
		}
	}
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
		v.updateCommitBy(now)
		if v.Blocked() || isDue(v.commitBy, now) {
			if err := v.Commit(ctx); err != nil {
				return next, err
			}
			stepAgain = true
		}
		if !stepAgain {
			return sooner(next, v.commitBy), nil
		}
		if err := ctx.Err(); err != nil {
			return next, err
		}
	}
}

// updateCommitBy takes account of the messages that have been moved to the index since the last call.
// Step cannot see such a message until the move is committed, so that must happen before the message is due.
func (v *Virtual) updateCommitBy(now time.Time) {
	for _, move := range v.changes.moves[v.movesChecked:] {
		if move.To.Before(firstQueueTime) {
			v.commitBy = sooner(v.commitBy, move.To)
		} else {
			v.commitBy = now // The message has failed or joined a sender's queue, and so has no real due time.
		}
	}
	v.movesChecked = len(v.changes.moves)
}

// Commit commits all that has changed. A command takes full effect only after that.
func (v *Virtual) Commit(ctx context.Context) error {
	commit, err := v.Changes()
	if err != nil {
		return err
	}
	v.movesChecked = 0
	v.commitBy = time.Time{}
	commit.Fence = v.fence
	if err := v.committer.Commit(ctx, commit); err != nil {
		return err
	}
	v.Committed(commit)
	return nil
}
