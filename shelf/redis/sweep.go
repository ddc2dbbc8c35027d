package redis

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/internal/parallel"
)

// Redis knows of every file for as long as that file may exist, so a crash at any point orphans none:
//
//  1. Before an upload makes its file, it reserves the name in the flow's garbage, with a deadline.
//  2. The append that claims the body takes the name out of the garbage, if no sweep has condemned it.
//  3. The commit that frees the body, or the removal of its flow, puts the name back, due at once.
//  4. A sweep condemns the names that are due, and waits until Redis's replicas know that, so that no failover can
//     bring their messages back. It then deletes the files, and only then the names.
//
// A file is never deleted because Redis does not know it. Redis may have lost data, or be the wrong one.
const (
	// sweepDelay is the wait before a requested sweep, so that it covers many commits, and whole packs of files.
	sweepDelay = 250 * time.Millisecond
	// fullSweepInterval is how often all the listed flows are swept, for what crashes and failures have left.
	fullSweepInterval = time.Minute
	// sweepBatch is how many bodies or files one call deals with.
	sweepBatch = 1000
	// parallelSweeps is how many flows are swept at once.
	parallelSweeps = 8

	// A flow that has no body stays listed for listingTime. A process that needs it listed renews that after relistAfter.
	listingTime = 10 * time.Minute
	relistAfter = time.Minute
)

// A sweeper deletes the bodies and files that no message has any more. Every replica has one, and they need not agree.
type sweeper struct {
	store *Store
	wake  notify.Signal
	// behind says that a sweep has left files that are due, so the next must not wait.
	behind atomic.Bool

	mu sync.Mutex
	// requested has the flows that are to be swept soon.
	requested map[string]bool
}

func (w *sweeper) init(s *Store) {
	w.store = s
	w.wake = notify.New()
	w.requested = map[string]bool{}
}

func (s *Store) sweepsKey() string { return s.key("sweeps") }

// listForSweeps makes sure that any replica will find the flow's garbage, even after the flow has been removed.
func (s *flowShelf) listForSweeps(ctx context.Context) error {
	now := time.Now()
	if last := s.listedAt.Load(); last != nil && now.Sub(*last) < relistAfter {
		return nil
	}
	args := []any{"list_flow", s.flow, s.store.Now().Add(listingTime).UnixMilli()}
	if err := s.store.do(ctx, &call{script: storeScript, keys: []string{s.store.sweepsKey()}, args: args}).Err(); err != nil {
		return err
	}
	s.listedAt.Store(&now)
	return nil
}

// request has the files that a flow has just freed deleted soon.
func (w *sweeper) request(flow string) {
	if w.store.external.location == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requested[flow] = true
	w.wake.Wake()
}

// run sweeps until the store closes.
func (w *sweeper) run() {
	ctx := w.store.closing
	fullSweeps := time.Tick(fullSweepInterval)
	failing := false
	err := w.sweepListed(ctx)
	for ctx.Err() == nil {
		// The store's health has already reported a Redis that is away.
		if err != nil && !failing && w.store.checkReachable() == nil {
			w.store.log.Warn("cannot delete the bodies that are no longer needed; trying again later", "error", err)
		}
		failing = err != nil
		select {
		case <-w.wake:
			if !w.behind.Swap(false) {
				w.store.sleep(sweepDelay)
			}
			err = w.sweepRequested(ctx)
		case <-fullSweeps:
			err = w.sweepListed(ctx)
		case <-ctx.Done():
		}
	}
}

func (w *sweeper) sweepRequested(ctx context.Context) error {
	w.mu.Lock()
	flows := slices.Collect(maps.Keys(w.requested))
	clear(w.requested)
	w.mu.Unlock()
	return w.sweepEach(ctx, flows)
}

func (w *sweeper) sweepListed(ctx context.Context) error {
	flows, err := w.store.client.ZRange(ctx, w.store.sweepsKey(), 0, -1).Result()
	if err != nil {
		return err
	}
	return w.sweepEach(ctx, flows)
}

// sweepEach sweeps all the flows, even if some fail, and returns one of the errors.
func (w *sweeper) sweepEach(ctx context.Context, flows []string) error {
	errs := make([]error, len(flows))
	_ = parallel.For(len(flows), parallelSweeps, func(i int) error {
		errs[i] = w.sweep(ctx, flows[i])
		return nil
	})
	return cmp.Or(errs...)
}

// sweep deletes a batch of one flow's garbage, and requests another sweep if there may be more. So flows take turns.
func (w *sweeper) sweep(ctx context.Context, flow string) error {
	s := w.store
	keys := s.keysOf(flow)
	now := s.Now().UnixMilli()
	left, err := s.tidy(ctx, &keys)
	switch {
	case err != nil:
		return err
	case !left.anything:
		return s.do(ctx, &call{script: storeScript, keys: []string{s.sweepsKey()}, args: []any{"unlist_flow", flow, now}}).Err()
	case !left.dueFiles || s.external.location == nil:
		return nil
	}

	files, err := s.doDurably(ctx, keys.bodiesCall("condemn_files", sweepBatch, now)).StringSlice()
	if err != nil || len(files) == 0 {
		return err
	}
	deleted, deleteErr := s.external.location.Delete(ctx, files)
	if len(deleted) == 0 {
		return deleteErr
	}
	args := []any{"forget_files"}
	for _, file := range deleted {
		args = append(args, file)
	}
	if err := s.do(ctx, keys.bodiesCall(args...)).Err(); err != nil {
		return errors.Join(deleteErr, err)
	}
	if len(files) == sweepBatch {
		w.behind.Store(true)
		w.request(flow)
	}
	return deleteErr
}

func (k *shelfKeys) bodiesCall(args ...any) *call {
	return &call{script: bodiesScript, keys: k.forBodiesScript, args: args}
}

// leftovers says what a shelf has once it is tidy.
type leftovers struct {
	dueFiles bool
	// anything says that there is a body or a file, whether or not it is due.
	anything bool
}

// tidy discards the bodies that a flow had when it was removed. That makes their files due.
func (s *Store) tidy(ctx context.Context, keys *shelfKeys) (leftovers, error) {
	for {
		counts, err := s.do(ctx, keys.bodiesCall("tidy", sweepBatch, s.Now().UnixMilli())).Int64Slice()
		if err != nil {
			return leftovers{}, err
		}
		if bodiesLeft := counts[0]; bodiesLeft == 0 {
			return leftovers{dueFiles: counts[1] > 0, anything: counts[2] > 0}, nil
		}
	}
}
