package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/runner"
)

const (
	// maxTries is how often one round may end with its server's crash, or with a retryable error, before the
	// task fails. By then the task itself is the likely cause.
	maxTries = 5
	// windUp is how long an ended attempt tries to store its end. After that it counts as lost.
	windUp = 10 * time.Second
)

var (
	errStopped     = errors.New("stopped on request")
	errInterrupted = errors.New("interrupted")
)

// A retryable error ends an attempt for a reason that may pass: the store failed, or the task's process died.
type retryable struct{ error }

func (r retryable) Unwrap() error { return r.error }

// An attempt is a task at work on this replica.
type attempt struct {
	claim  record
	memory int64 // as in its Job
	store  Store
	cancel context.CancelCauseFunc
	log    *slog.Logger

	checkpoint pen
	publishing sync.Mutex // guards view and published
	view       pen
	published  map[string][]byte

	mu       sync.Mutex
	round    int
	result   *runner.Result
	progress func() runner.Snapshot
	lines    Log
	unsaved  error // why the last checkpoint is not in the store
	advanced bool  // this attempt has stored a round
}

// begin starts an attempt at a task that this replica has claimed. It needs mu held.
func (m *Manager) begin(claim record) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(m.life))
	l := locker{m.store, claim.Key}
	a := &attempt{
		claim: claim, store: m.store, cancel: cancel, round: claim.Round,
		memory:     task.MemoryLimit(claim.Need, m.pool.Capacity()),
		checkpoint: pen{locker: l, set: checkpointSet, attempt: claim.Attempt}, view: pen{locker: l, set: viewSet, attempt: claim.Attempt},
	}
	a.log = slog.New(slog.NewTextHandler(a, nil))
	m.attempts[claim.Key] = a
	m.log.Info("task started", "task", claim.ID)
	m.working.Go(func() {
		var watching sync.WaitGroup
		watching.Go(func() { a.watch(ctx, m.life) })
		err := a.run(ctx, m.runner)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		cancel(nil)
		watching.Wait()
		m.finish(a, err)
	})
}

// follow ends the attempt if its record, now r, says that it should.
func (a *attempt) follow(r *record) {
	switch {
	case r == nil || !a.has(r):
		a.cancel(errTaken)
	case r.State == Stopping:
		a.cancel(errStopped)
	}
}

func (a *attempt) has(r *record) bool {
	return r.Key == a.claim.Key && r.Attempt == a.claim.Attempt && r.Holder != 0
}

// watch ends the attempt when its replica stops or loses its lease, and keeps its view fresh for other replicas.
func (a *attempt) watch(ctx, replica context.Context) {
	var publishing sync.WaitGroup // apart, since a store that is down would keep the lease from being looked at
	defer publishing.Wait()
	publishing.Go(func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
				_ = a.publish(ctx) // the next tick tries again
			case <-ctx.Done():
				return
			}
		}
	})
	for tick := time.Tick(beat / 4); ; {
		select {
		case <-ctx.Done():
			return
		case <-replica.Done():
			a.cancel(fmt.Errorf("%w: the server is stopping", errInterrupted))
		case <-tick:
			if !a.store.Leased() {
				a.cancel(fmt.Errorf("%w: the replica has lost its lease", errInterrupted))
			}
		}
	}
}

func (a *attempt) run(ctx context.Context, r Runner) error {
	from, model, crashesBefore, err := a.recall(ctx)
	source, sourceErr := a.view.source(ctx)
	if err := cmp.Or(err, sourceErr); err != nil {
		return retryable{fmt.Errorf("read the stored task: %w", err)}
	}
	if a.claim.Crashes-crashesBefore >= maxTries {
		return fmt.Errorf("its server went down %d times during round %d", maxTries, from.Round+1)
	}
	scratch, err := os.MkdirTemp("", scratchPattern(&a.claim))
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if root := filepath.Join(scratch, "files"); source.Pieces > 0 {
		if err := a.view.unpack(ctx, source, root); err != nil {
			return err
		}
		source.Dir = filepath.Join(root, source.Dir)
	}
	from.ModelFile = filepath.Join(scratch, "resumed.json")
	if err := os.WriteFile(from.ModelFile, model, 0o600); err != nil {
		return err
	}
	a.log.Info("started", "from_round", from.Round+1)
	result, err := r.Run(ctx, Job{
		Source: source.Source, RunID: a.claim.Key, Granted: a.claim.Need, Memory: a.memory,
		From: from, Log: a, Scratch: scratch,
		Save:  func(c Checkpoint) { a.save(ctx, c) },
		Watch: func(progress func() runner.Snapshot) { a.set(func() { a.progress = progress }) },
	})
	a.set(func() {
		// A task whose last model was not stored has not succeeded.
		if err = cmp.Or(err, a.unsaved); result != nil && a.unsaved == nil {
			a.result = result
		}
	})
	return err
}

func scratchPattern(r *record) string {
	return fmt.Sprintf("deviceflow-task-%s-%d-*", r.Key, r.Attempt)
}

// removeScratch removes what an attempt that crashed has left, if that was on this machine.
func removeScratch(r *record) {
	left, _ := filepath.Glob(filepath.Join(os.TempDir(), scratchPattern(r)))
	for _, dir := range left {
		_ = os.RemoveAll(dir) // it is in a temporary folder
	}
}

func (a *attempt) set(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// recall takes over what earlier attempts have stored.
func (a *attempt) recall(ctx context.Context) (from Checkpoint, model []byte, crashes int, err error) {
	a.publishing.Lock()
	defer a.publishing.Unlock()
	seen, err := a.view.take(ctx)
	if err != nil {
		return from, nil, 0, err
	}
	saved, err := a.checkpoint.take(ctx)
	if err != nil {
		return from, nil, 0, err
	}
	from = Checkpoint{Round: number(saved["round"])}
	if saved["result"] != nil {
		if err := json.Unmarshal(saved["result"], &from.Result); err != nil {
			return from, nil, 0, err
		}
	}
	a.set(func() { a.round, a.result, a.lines = from.Round, from.Result, decodeView(seen).log() })
	a.published = map[string][]byte{}
	return from, saved["model"], number(saved["crashes"]), nil
}

func number(text []byte) int {
	n, _ := strconv.Atoi(string(text)) // an absent record is zero
	return n
}

func (a *attempt) save(ctx context.Context, c Checkpoint) {
	// A round that has finished is worth keeping, even if the task is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), windUp)
	defer cancel()
	result, _ := json.Marshal(c.Result)
	model, err := os.ReadFile(c.ModelFile)
	if err == nil {
		err = a.checkpoint.write(ctx, map[string][]byte{
			"round": []byte(strconv.Itoa(c.Round)), "crashes": []byte(strconv.Itoa(a.claim.Crashes)), "result": result, "model": model,
		})
	}
	if err != nil {
		err = retryable{fmt.Errorf("store round %d: %w", c.Round, err)}
		a.set(func() { a.unsaved = err })
		a.cancel(err)
		return
	}
	a.set(func() {
		a.advanced = a.advanced || c.Round > a.round
		a.round, a.result, a.unsaved = c.Round, c.Result, nil
	})
	_ = a.publish(ctx) // now, or a crash would lose the log of a round that is not played again; a tick tries again
}
