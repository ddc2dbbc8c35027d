package flow_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
)

// A stuckStore stops answering once stuck is set, until released closes.
type stuckStore struct {
	shelf.Store
	stuck    atomic.Bool
	released chan struct{}
	// catalogWaits and dispatcherWaits say who has called it since.
	catalogWaits, dispatcherWaits atomic.Bool
}

func (s *stuckStore) wait(ctx context.Context, caller *atomic.Bool) error {
	if !s.stuck.Load() {
		return nil
	}
	caller.Store(true)
	select {
	case <-s.released:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stuckStore) Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	if set == "flows" {
		if err := s.wait(ctx, &s.catalogWaits); err != nil {
			return nil, 0, err
		}
	}
	return s.Store.Records(ctx, set, known)
}

func (s *stuckStore) Shelf(ctx context.Context, id string) (shelf.Shelf, error) {
	inner, err := s.Store.Shelf(ctx, id)
	return stuckShelf{inner, s}, err
}

type stuckShelf struct {
	shelf.Shelf
	store *stuckStore
}

func (s stuckShelf) Pages(ctx context.Context, from uint64, limit int) ([]shelf.Page, error) {
	if err := s.store.wait(ctx, &s.store.dispatcherWaits); err != nil {
		return nil, err
	}
	return s.Shelf.Pages(ctx, from, limit)
}

func TestStatusAnswersWhileTheCatalogAndTheDispatcherWaitForTheStore(t *testing.T) {
	t.Parallel()
	store := &stuckStore{Store: memory.New(), released: make(chan struct{})}
	options := flow.Options{Store: store, Log: slog.New(slog.DiscardHandler)}
	p := rig.OpenWith(t, "upstream: "+rig.NewUpstream(t).URL+"\n"+ackingFlow, options)
	release := sync.OnceFunc(func() { close(store.released) })
	defer release()

	store.stuck.Store(true)
	p.Shelve("/", "x")
	expect.Eventually(t, func() error {
		if !store.catalogWaits.Load() || !store.dispatcherWaits.Load() {
			return fmt.Errorf("the catalog waits: %v; the dispatcher waits: %v", store.catalogWaits.Load(), store.dispatcherWaits.Load())
		}
		return nil
	})
	equal(t, "counts", p.Status("f").Counts, rig.Counts{Received: 1, Shelved: 1})
	rig.Contains(t, p.Call("GET /v1/flows", "", http.StatusOK), `"f"`)
	p.Call("GET /v1/flows/f/timeline", "", http.StatusOK)
	p.AwaitMetric(`deviceflow_received_total{flow="f"}`, 1)

	release()
	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
}

func TestStatusGivesTheLastCountsWhileRedisIsFrozen(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	p := rig.Open(t, fmt.Sprintf("upstream: %s\nshelf: %s\n%s", rig.NewUpstream(t).URL, server.URL(), ackingFlow))
	p.Shelve("/", "x", "y")
	want := rig.Counts{Received: 2, Shelved: 2}
	p.Await("f", want)

	expect.Must(0, server.Signal(syscall.SIGSTOP))
	equal(t, "before the proxy has noticed", p.Status("f").Counts, want)
	p.AwaitMetric("deviceflow_ready", 0)
	expect.Eventually(t, func() error {
		if p.Proxy.Cluster().Leased() {
			return fmt.Errorf("the lease of %v has not lapsed", p.Proxy.Cluster().Self())
		}
		return nil
	})
	equal(t, "after its lease has lapsed", p.Status("f").Counts, want)

	expect.Must(0, server.Signal(syscall.SIGCONT))
	p.AwaitMetric("deviceflow_ready", 1)
	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 2, Delivered: 2})
}
