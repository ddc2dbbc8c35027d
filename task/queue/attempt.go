package queue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/runner"
)

const (
	// maxTries is how often one round may end with its replica's crash before the task fails. Retryable errors
	// have a count of their own, with the same limit. By then the task itself is the likely cause.
	maxTries = 5
	// finishTimeout is how long an attempt tries to store a checkpoint, or its end.
	// An attempt whose end is not stored counts as lost.
	finishTimeout = 10 * time.Second
	// leaseCheckInterval is how often an attempt checks that its replica still has its lease.
	leaseCheckInterval = pollInterval / 4
)

var (
	errStopped     = errors.New("stopped on request")
	errInterrupted = errors.New("interrupted")
)

// A retryableError ends an attempt for a reason that may pass: the store failed, or the task's process died.
type retryableError struct{ error }

func (r retryableError) Unwrap() error { return r.error }

// An attempt is one run of a task on this replica, from a claim until the task ends or goes back to the queue.
// It is also the io.Writer of the task's log.
type attempt struct {
	claim       record
	memoryLimit int64 // bytes
	records     taskRecords
	cancel      context.CancelCauseFunc
	// log writes to the task's own log.
	log *slog.Logger

	// checkpoints needs no lock, since a runner saves one checkpoint at a time.
	checkpoints checkpointWriter
	publisher   viewPublisher

	mu   sync.Mutex
	view liveView
	// saveErr says why the last checkpoint is not in the store.
	saveErr  error
	advanced bool // The attempt has stored a new round.
}

// startAttempt starts an attempt at a task that this replica has claimed. The caller holds m.mu.
func (m *Manager) startAttempt(claim record) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(m.lifetime))
	records := m.recordsOf(claim.Key)
	a := &attempt{
		claim:       claim,
		memoryLimit: task.MemoryLimit(claim.Need, m.pool.Capacity()),
		records:     records,
		cancel:      cancel,
		checkpoints: checkpointWriter{fencedWriter: fencedWriter{task: records, set: checkpointSet, attempt: claim.Attempt}},
		publisher:   viewPublisher{writer: fencedWriter{task: records, set: viewSet, attempt: claim.Attempt}},
		view:        liveView{round: claim.Round},
	}
	a.log = slog.New(slog.NewTextHandler(a, nil))
	m.attempts[claim.Key] = a
	m.log.Info("task started", "task", claim.ID)
	m.goroutines.Go(func() {
		// Publishing can block on the store, so the lease is watched on a goroutine of its own.
		var background sync.WaitGroup
		background.Go(func() { a.watchReplica(ctx, m.lifetime) })
		background.Go(func() { a.keepPublishing(ctx) })

		err := a.run(ctx, m.runner)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		cancel(nil)
		background.Wait()
		m.finish(a, err)
	})
}

// recordChanged ends the attempt if the task's new record says so. The record is nil if the task has been removed.
func (a *attempt) recordChanged(r *record) {
	switch {
	case r == nil || !a.owns(r):
		a.cancel(errTakenOver)
	case r.State == Stopping:
		a.cancel(errStopped)
	}
}

// owns reports whether a record still has the attempt's claim. A replica of zero means that nobody runs the task.
func (a *attempt) owns(r *record) bool {
	return r.Key == a.claim.Key && r.Attempt == a.claim.Attempt && r.Replica != 0
}

// watchReplica ends the attempt when its replica stops or loses its lease.
func (a *attempt) watchReplica(ctx, replica context.Context) {
	tick := time.Tick(leaseCheckInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-replica.Done():
			a.cancel(fmt.Errorf("%w: the server is stopping", errInterrupted))
		case <-tick:
			if !a.records.store.Leased() {
				a.cancel(fmt.Errorf("%w: the replica has lost its lease", errInterrupted))
			}
		}
	}
}

// run prepares a job from what is stored, and has r run it.
func (a *attempt) run(ctx context.Context, r Runner) error {
	unreadable := func(err error) error { return retryableError{fmt.Errorf("read the stored task: %w", err)} }
	stored, from, err := a.takeOver(ctx)
	if err != nil {
		return unreadable(err)
	}
	source, err := a.records.source(ctx)
	if err != nil {
		return unreadable(err)
	}
	if crashesSinceCheckpoint := a.claim.Crashes - stored.crashes(); crashesSinceCheckpoint >= maxTries {
		return fmt.Errorf("its server went down %d times during round %d", maxTries, from.Round+1)
	}

	scratch, err := os.MkdirTemp("", scratchPattern(&a.claim))
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if source.hasFiles() {
		if source.Dir, err = a.records.unpackFiles(ctx, source, scratch); err != nil {
			return err
		}
	}
	if from.Round > 0 {
		from.ModelFile = filepath.Join(scratch, "resumed.json")
		if err := writeFile(from.ModelFile, func(w io.Writer) error { return a.records.copyModel(ctx, w, stored) }); err != nil {
			return unreadable(err)
		}
	}

	a.log.Info("started", "from_round", from.Round+1)
	result, err := r.Run(ctx, Job{
		Source:  source.Source,
		RunID:   a.claim.Key,
		Granted: a.claim.Need,
		Memory:  a.memoryLimit,
		From:    from,
		Log:     a,
		Scratch: scratch,
		Save:    func(c Checkpoint) { a.save(ctx, c) },
		Watch:   a.setProgress,
	})

	a.mu.Lock()
	defer a.mu.Unlock()
	if result != nil && a.saveErr == nil {
		a.view.result = result
	}
	if err != nil {
		return err
	}
	return a.saveErr // A task whose last model was not stored has not succeeded.
}

// takeOver shuts earlier attempts out, and goes on from the log and the checkpoint that they stored.
// It returns the stored checkpoint, and the Checkpoint for the job to resume from, which still lacks its model.
func (a *attempt) takeOver(ctx context.Context) (storedCheckpoint, Checkpoint, error) {
	a.publisher.mu.Lock()
	defer a.publisher.mu.Unlock()
	shown, err := a.publisher.writer.acquire(ctx)
	if err != nil {
		return nil, Checkpoint{}, err
	}
	stored, err := a.checkpoints.takeOver(ctx)
	if err != nil {
		return nil, Checkpoint{}, err
	}
	result, err := stored.result()
	if err != nil {
		return nil, Checkpoint{}, err
	}
	a.publisher.published = map[string][]byte{} // Nothing is published while this map is nil.

	a.mu.Lock()
	defer a.mu.Unlock()
	a.view = liveView{round: stored.round(), result: result, lines: storedView(shown).log()}
	return stored, Checkpoint{Round: stored.round(), Result: result}, nil
}

// save stores a checkpoint. If it cannot, it ends the attempt.
func (a *attempt) save(ctx context.Context, c Checkpoint) {
	// A round that has finished is worth keeping, even if the task is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	if err := a.checkpoints.save(ctx, c, a.claim.Crashes); err != nil {
		err = retryableError{fmt.Errorf("store round %d: %w", c.Round, err)}
		a.mu.Lock()
		a.saveErr = err
		a.mu.Unlock()
		a.cancel(err)
		return
	}

	a.mu.Lock()
	if c.Round > a.view.round {
		a.advanced = true
	}
	a.view.round = c.Round
	a.view.result = c.Result
	a.saveErr = nil
	a.mu.Unlock()

	// The view is stored now, or a crash would lose the log of a round that is not played again.
	_ = a.publish(ctx) // The next tick tries again.
}

func (a *attempt) setProgress(progress func() runner.Snapshot) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.view.snapshot = progress
}

// scratchPattern is the name of an attempt's scratch folder, as os.MkdirTemp and filepath.Glob take it.
func scratchPattern(r *record) string {
	return fmt.Sprintf("deviceflow-task-%s-%d-*", r.Key, r.Attempt)
}

// removeScratch removes the scratch folder of an attempt that crashed, if that was on this machine.
func removeScratch(r *record) {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), scratchPattern(r)))
	for _, dir := range dirs {
		_ = os.RemoveAll(dir) // The system clears its temporary folder in the end.
	}
}
