// Package queue keeps a queue of tasks in a store, and runs those that its pool has room for.
//
// The store's records are the truth. Every replica follows them, and claims a task by changing its
// record, which only one can do. What is frozen is read off the records of running tasks, so nothing
// can stay frozen after a crash.
//
// It serves the deviceflow command, and its names may change in any release.
package queue

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/shelf"
)

// beat is how often a manager looks for other replicas' changes, and for replicas that have gone.
const beat = 200 * time.Millisecond

// takeoverTime is a little longer than the others need to notice that a replica has gone.
const takeoverTime = 3 * time.Second

// ErrNotFound means that there is no such task.
var ErrNotFound = errors.New("not found")

// A ConflictError says that a task's id is taken, or that its state does not allow what was asked.
type ConflictError string

func (c ConflictError) Error() string { return string(c) }

// A RefusedError says why a task cannot be taken as it is written.
type RefusedError struct{ Err error }

func (r *RefusedError) Error() string { return r.Err.Error() }
func (r *RefusedError) Unwrap() error { return r.Err }

// A Store keeps records for all replicas, and knows which of them live. It is a flow.Company.
type Store interface {
	Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error)
	Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error
	DeleteSet(ctx context.Context, set string) error
	Now() time.Time
	Self() shelf.ReplicaID
	Leased() bool
	Gone(h shelf.ReplicaID, since time.Time) bool
}

// A Manager is one replica's part in the queue. It is safe for concurrent use.
type Manager struct {
	store  Store
	runner Runner
	log    *slog.Logger

	started time.Time       // by the store's clock
	life    context.Context // ends when the manager is told to stop
	working sync.WaitGroup
	known   atomic.Pointer[figures] // for metrics

	mu       sync.Mutex // held across changes to the index
	revision uint64
	tasks    map[string]*record
	running  map[string]*record
	waiting  map[uint64]*record // by serial
	serial   uint64             // the highest so far
	queue    alloc.Queue
	pool     alloc.Pool
	used     alloc.Amounts
	attempts map[string]*attempt // this replica's, by key
	states   map[State]int
	stale    bool // something has changed since the queue was last looked at
}

// Start starts a manager that has capacity of its own, and works until ctx ends.
// Its running tasks then go back to the queue.
func Start(ctx context.Context, store Store, runner Runner, capacity alloc.Amounts, log *slog.Logger) (*Manager, error) {
	m := &Manager{
		store: store, runner: runner, log: log, started: store.Now(), life: ctx, states: map[State]int{},
		tasks: map[string]*record{}, running: map[string]*record{}, waiting: map[uint64]*record{}, attempts: map[string]*attempt{},
	}
	m.pool.Resize(capacity)
	if err := m.locked(ctx, func() error { m.count(); return nil }); err != nil {
		return nil, err
	}
	m.every(beat, m.tend)
	m.every(surveyEvery, m.survey)
	m.every(time.Minute, m.sweep)
	return m, nil
}

// Wait returns once the manager has stopped, and uses its store no more.
func (m *Manager) Wait() { m.working.Wait() }

func (m *Manager) every(period time.Duration, chore func(context.Context)) {
	m.working.Go(func() {
		for tick := time.Tick(period); m.life.Err() == nil; {
			chore(m.life)
			select {
			case <-tick:
			case <-m.life.Done():
			}
		}
	})
}

// tend takes over from replicas that have gone, and starts what fits. If the store fails, which it
// logs by itself, the next beat tries again.
func (m *Manager) tend(ctx context.Context) {
	_ = m.locked(ctx, func() error {
		defer m.count()
		if err := m.requeueOrphans(ctx); err != nil {
			return err
		}
		return m.schedule(ctx)
	})
}

func (m *Manager) requeueOrphans(ctx context.Context) error {
	for _, r := range m.running {
		lost := r.Holder == m.store.Self() && m.attempts[r.Key] == nil // the store's answer to a claim never came
		if !lost && (r.Holder == m.store.Self() || !m.store.Gone(r.Holder, r.Claimed)) {
			continue
		}
		next := r.released(Queued, m.store.Now())
		if !lost {
			seen, _ := locker{m.store, r.Key}.read(ctx, viewSet) // without it, lists show an earlier round
			next.Crashes, next.Round = next.Crashes+1, max(next.Round, number(seen["round"]))
			m.working.Go(func() { removeScratch(r) })
			m.log.Warn("a task's replica has gone", "task", r.ID, "now", next.State)
		}
		if err := m.put(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// awaitsTakeover reports whether this replica has just started, and tasks from before that still count as running
// elsewhere. They may be those of its own crashed predecessor, whose lease has yet to lapse, so the pool is kept
// free for them. It needs mu held.
func (m *Manager) awaitsTakeover() bool {
	if m.store.Now().Sub(m.started) >= takeoverTime {
		return false
	}
	for _, r := range m.running {
		if r.Holder != m.store.Self() && r.Claimed.Before(m.started) {
			return true
		}
	}
	return false
}

// schedule starts tasks until none fits. It needs mu held.
func (m *Manager) schedule(ctx context.Context) error {
	for m.stale && m.life.Err() == nil && m.store.Leased() {
		request, ok := m.queue.Next(&m.pool)
		m.stale = ok
		if !ok || !request.Resumed && m.awaitsTakeover() {
			break
		}
		claim := *m.waiting[request.Arrival]
		if m.attempts[claim.Key] != nil {
			break // it was taken from this replica, which has yet to wind it up
		}
		claim.Need, claim.Slack = claim.Slack.Trim(claim.Need, m.pool.Capacity())
		claim.State, claim.Holder, claim.Claimed = Running, m.store.Self(), m.store.Now()
		if claim.Attempt++; claim.Started.IsZero() {
			claim.Started = claim.Claimed
		}
		if err := m.put(ctx, claim); err != nil {
			return err
		}
		m.queue.Started(request, &m.pool)
		m.begin(claim)
	}
	return nil
}
