package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/flow/cluster"
	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/internal/parallel"
	"github.com/simdc/deviceflow/shelf"
)

// A supervisor runs a dispatcher for each flow that this replica owns, and for no other.
// The members of the cluster decide who owns which flow: see [cluster.Lease.Owner].
type supervisor struct {
	*services
	catalog *catalog
	// grace is how long a dispatcher that is stopping waits for the messages in flight.
	grace time.Duration
	// wake asks for a reconcile before the next heartbeat.
	wake notify.Signal

	dispatchers sync.WaitGroup
	// shutdownErr is the error of the last dispatcher that could not stop cleanly when the proxy stopped.
	shutdownErr atomic.Pointer[error]
}

// An ownedFlow is the dispatcher that this replica runs for a flow.
type ownedFlow struct {
	*dispatcher.Dispatcher
	stop context.CancelFunc
	// term is the last term of the lease in which the dispatcher's fence was known to be good.
	term atomic.Int64
	// confirming is set while confirmFence is at work.
	confirming atomic.Bool
}

// leased reports whether the dispatcher is sure to be the flow's only one.
func (o *ownedFlow) leased(node *cluster.Node) bool { return node.Lease().Holds(int(o.term.Load())) }

func newSupervisor(s *services, c *catalog, grace time.Duration) *supervisor {
	return &supervisor{services: s, catalog: c, grace: grace, wake: notify.New()}
}

// run reconciles at each heartbeat until the proxy stops, and returns when the last dispatcher has ended.
func (s *supervisor) run() {
	heartbeats, prunes := time.Tick(cluster.HeartbeatInterval), time.Tick(pruneInterval)
	failureLog := rate.Sometimes{Interval: 10 * time.Second}
	for s.running.Err() == nil {
		select {
		case <-heartbeats:
		case <-s.wake:
		case <-s.running.Done():
		case <-prunes:
			s.catalog.prunePools()
		}
		err := s.reconcile(s.running)
		// A store that is in trouble logs that itself.
		if err != nil && s.running.Err() == nil && s.store.Check() == nil {
			failureLog.Do(func() { s.logFailure(err) })
		}
	}
	s.awaitStarts()
	s.dispatchers.Wait()
}

// awaitStarts waits for a reconcile that may be starting dispatchers. Once the proxy is stopping, no later one starts any.
func (s *supervisor) awaitStarts() {
	s.catalog.mu.Lock()
	defer s.catalog.mu.Unlock()
}

func (s *supervisor) logFailure(err error) {
	s.log.Error("cannot look after the flows; trying again", "error", err)
}

// close returns the error of a dispatcher that could not stop cleanly. Call it after run has returned, if that was called.
func (s *supervisor) close() error {
	s.scheduler.Close()
	if err := s.shutdownErr.Load(); err != nil {
		return *err
	}
	return nil
}

// reconcile refreshes the catalog, starts the dispatchers of the flows that this replica owns, stops the others,
// and removes the flows that have drained. One flow's error does not hold up the rest.
func (s *supervisor) reconcile(ctx context.Context) error {
	s.catalog.mu.Lock()
	defer s.catalog.mu.Unlock()
	if s.running.Err() != nil {
		return ErrStopping
	}
	if err := s.catalog.refresh(ctx); err != nil {
		return err
	}

	var (
		lease   = s.node.Lease()
		toStart []*runningFlow
		drained []removal
		// damage says, by id, why a flow has just been found damaged, or that it has been repaired.
		damage = map[string]string{}
		errs   []error
	)
	for _, f := range s.catalog.snapshot().flows {
		owned, settings := f.owned.Load(), f.settings()
		switch {
		case lease.Owner(f.id) != s.node.Self() || settings.unreadable:
			f.blockedSince = time.Time{}
			if owned != nil {
				owned.stop()
			}
		case owned == nil:
			if !time.Now().Before(f.retryAt) {
				toStart = append(toStart, f)
			}
		case owned.term.Load() != int64(lease.Term):
			s.confirmFence(owned, lease.Term)
		case settings.record.Stopped != "":
			damage[f.id] = repaired // Its dispatcher runs, so the flow is no longer damaged.
		case settings.record.Draining:
			if status, err := s.drain(ctx, owned); err != nil {
				errs = append(errs, err)
			} else if status.Empty() {
				f.log.Info("flow has drained, and is removed", "delivered", status.Delivered)
				drained = append(drained, removal{f.id, status.Received})
			}
		}
	}
	for batch := range slices.Chunk(drained, removalBatch) {
		errs = append(errs, s.catalog.remove(ctx, batch...))
	}
	errs = append(errs, s.startAll(ctx, toStart, lease, damage))
	errs = append(errs, s.catalog.setStopped(ctx, damage))
	return cmp.Or(errs...)
}

// startAll starts the dispatchers of some flows, and returns the first error other than damage.
// It adds to damage the flows that turn out to be damaged, and those that turn out to have been repaired.
func (s *supervisor) startAll(ctx context.Context, flows []*runningFlow, lease *cluster.Lease, damage map[string]string) error {
	errs := make([]error, len(flows))
	_ = parallel.For(len(flows), storeCalls, func(i int) error {
		errs[i] = s.start(ctx, flows[i], lease)
		return nil // An error would keep the remaining flows from starting.
	})
	for i, f := range flows {
		if errors.Is(errs[i], shelf.ErrDamaged) {
			f.logStopped(errs[i])
			damage[f.id] = errs[i].Error()
			f.retryAt = time.Now().Add(repairInterval)
			errs[i] = nil
		} else if f.owned.Load() != nil && f.damageErr() != nil {
			damage[f.id] = repaired
		}
	}
	return cmp.Or(errs...)
}

// start starts a flow's dispatcher. If another replica has yet to let go of the flow, it does nothing.
func (s *supervisor) start(ctx context.Context, f *runningFlow, lease *cluster.Lease) error {
	// Acquire refuses if one of members has the shelf. Once the last owner has had time to stop, only its release
	// can be missing, and an empty list takes the shelf by force.
	members := lease.Members
	if takeByForce := !f.blockedSince.IsZero() && time.Since(f.blockedSince) > s.grace+cluster.LeaseTime; takeByForce {
		members = nil
	}
	fence, err := f.shelf.Acquire(ctx, s.node.Self(), members)
	if errors.Is(err, shelf.ErrOwned) {
		if f.blockedSince.IsZero() {
			f.blockedSince = time.Now()
		}
		return nil
	}
	if err != nil {
		return err
	}
	f.blockedSince = time.Time{}

	settings := f.settings()
	options := dispatcher.Options{Flow: f.id, Source: f.shelf, Log: f.log, Observe: s.observer(f.id), Fill: settings.record.Files.Fill}
	core, err := dispatcher.NewCore(ctx, options, s.dispatchConfig(settings.Compiled), s.store.Now())
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(s.running)
	owned := &ownedFlow{stop: stop}
	owned.term.Store(int64(lease.Term))
	owned.Dispatcher = dispatcher.New(core, dispatcher.Env{
		Sender:    f,
		Committer: f.shelf,
		Fence:     fence,
		Now:       s.store.Now,
		Scheduler: s.scheduler,
		Leased:    func() bool { return owned.leased(s.node) },
	})
	f.shelf.Watch(owned.Appended)
	f.owned.Store(owned)
	s.dispatchers.Go(func() {
		defer stop()
		err := owned.Run(running, s.grace)
		f.shelf.Watch(nil)
		if err == nil {
			err = f.shelf.Release(context.WithoutCancel(running), fence)
		}
		f.owned.Store(nil)
		s.afterRun(f, err)
	})
	return nil
}

// afterRun deals with the end of a flow's dispatcher.
func (s *supervisor) afterRun(f *runningFlow, err error) {
	if errors.Is(err, shelf.ErrStale) {
		return // Another dispatcher has the shelf, or the flow has been removed.
	}
	if s.running.Err() != nil {
		if err != nil {
			s.shutdownErr.Store(new(fmt.Errorf("flow %s: %w", f.id, err)))
		}
		return
	}
	if err != nil {
		f.log.Error("the flow's dispatcher ended with an error", "error", err)
	}
	s.peers.requestReconcile(s.node.Lease().Owner(f.id))
}

// observer returns the function that passes a flow's results to the metrics, the journal and [Options.Observe].
func (s *supervisor) observer(id string) func(*dispatcher.Result) {
	measure := s.metrics.observer(id)
	return func(r *dispatcher.Result) {
		measure(r)
		if s.observe != nil {
			s.observe(r)
		}
		if s.journal == nil {
			return
		}
		if entry, final := journal.Of(id, r); final {
			s.journal.Write(&entry)
		}
	}
}

// confirmFence lets a dispatcher go on after the lease has lapsed, if a commit shows that nobody took the flow over.
func (s *supervisor) confirmFence(owned *ownedFlow, term int) {
	if !owned.confirming.CompareAndSwap(false, true) {
		return
	}
	s.dispatchers.Go(func() {
		defer owned.confirming.Store(false)
		if owned.Sync(s.running) == nil {
			owned.term.Store(int64(term))
		}
	})
}

// removalBatch is how many drained flows go in one update of the catalog, which takes time for each flow that stays.
const removalBatch = 256

// drain closes the last round of a flow that takes no more requests, and returns the flow's status from before that.
func (s *supervisor) drain(ctx context.Context, owned *ownedFlow) (dispatcher.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.LeaseTime)
	defer cancel()
	status, err := owned.Status(ctx)
	if err == nil && !status.Empty() && status.RoundMessages > 0 {
		err = owned.CloseRound(ctx)
	}
	return status, err
}
