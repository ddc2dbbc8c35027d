// Package queue keeps a queue of tasks in a store, and runs those that its pool has room for.
//
// The store's records are the truth. Every replica follows them, and claims a task by changing the task's record,
// which only one replica can do. The frozen resources are worked out from the records of running tasks, so nothing
// can stay frozen after a crash.
//
// # Terms
//
// A replica is one server among those that share the store. Its pool is the CPUs, memory and phones that it offers,
// and a running task's share of the pool is frozen. An attempt is one run of a task on one replica. A checkpoint is the
// result and the model after a round, from which a later attempt goes on. A task's view is what users see of it.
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
	"github.com/simdc/deviceflow/shelf/blob"
)

// pollInterval is how often a manager looks for other replicas' changes, and for replicas that have gone.
const pollInterval = 200 * time.Millisecond

// ErrNotFound means that there is no such task.
var ErrNotFound = errors.New("not found")

// ErrReplaced means that a task was left alone, because it is not the one that the caller expected under its id.
var ErrReplaced = errors.New("it is not the task that you read")

// A ConflictError says that a task's id is taken, or that the task's state does not allow what was asked.
type ConflictError string

func (c ConflictError) Error() string { return string(c) }

// A RefusedError says why a task cannot be taken as it is written.
type RefusedError struct{ Err error }

func (r *RefusedError) Error() string { return r.Err.Error() }
func (r *RefusedError) Unwrap() error { return r.Err }

// A Store keeps records and blobs for all replicas, and knows which replicas are alive.
// A proxy's cluster is a Store.
type Store interface {
	shelf.Records

	// Blobs keeps the tasks' uploaded files and models.
	Blobs() blob.Store
	// Now returns the time on which all replicas agree.
	Now() time.Time
	// Self returns the id of this replica.
	Self() shelf.ReplicaID
	// Leased reports whether this replica has its lease. Without it, others may take its tasks over.
	Leased() bool
	// Gone reports whether a replica that was alive at the time since has lost its lease.
	Gone(replica shelf.ReplicaID, since time.Time) bool
}

// A Manager is one replica's part in the queue. It is safe for concurrent use.
type Manager struct {
	store  Store
	runner Runner
	log    *slog.Logger

	// started is when the manager started, by the store's clock.
	started time.Time
	// lifetime ends when the manager is told to stop.
	lifetime   context.Context
	goroutines sync.WaitGroup
	metrics    atomic.Pointer[metricValues]

	// mu guards the fields below. It is held while the index is read from the store or written to it.
	mu sync.Mutex

	// These fields mirror the stored index, as of revision.
	revision    uint64
	tasks       map[string]*record // by id
	running     map[string]*record // by id
	queued      map[uint64]*record // by serial
	lastSerial  uint64
	stateCounts map[State]int

	queue alloc.Queue
	pool  alloc.Pool
	// used is what the last survey measured as in use.
	used alloc.Amounts
	// attempts has the attempts that run on this replica, by their tasks' keys.
	attempts map[string]*attempt
	// scheduleNeeded says that the queue or the pool has changed since schedule last found nothing to start.
	scheduleNeeded bool
}

// Start starts a manager that has capacity of its own, and works until ctx ends.
// Its running tasks then go back to the queue.
func Start(ctx context.Context, store Store, runner Runner, capacity alloc.Amounts, log *slog.Logger) (*Manager, error) {
	m := &Manager{
		store:       store,
		runner:      runner,
		log:         log,
		started:     store.Now(),
		lifetime:    ctx,
		tasks:       map[string]*record{},
		running:     map[string]*record{},
		queued:      map[uint64]*record{},
		stateCounts: map[State]int{},
		attempts:    map[string]*attempt{},
	}
	m.pool.Resize(capacity)
	err := m.withIndex(ctx, func() error {
		m.updateMetrics()
		return nil
	})
	if err != nil {
		return nil, err
	}
	m.every(pollInterval, m.reconcile)
	m.every(surveyInterval, m.survey)
	m.every(time.Minute, m.sweepOrphans)
	return m, nil
}

// Wait returns once the manager has stopped, and uses its store no more.
func (m *Manager) Wait() { m.goroutines.Wait() }

// every starts a goroutine that calls work now and once in each period, until the manager stops.
func (m *Manager) every(period time.Duration, work func(context.Context)) {
	m.goroutines.Go(func() {
		tick := time.Tick(period)
		for m.lifetime.Err() == nil {
			work(m.lifetime)
			select {
			case <-tick:
			case <-m.lifetime.Done():
			}
		}
	})
}
