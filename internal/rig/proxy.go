package rig

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/task/queue"
)

// A Proxy runs in the test's own process.
type Proxy struct {
	Front
	Proxy *flow.Proxy
	// Shelf is the folder or URL of the proxy's store.
	Shelf string
	// Store is that store, opened.
	Store shelf.Store
	// Stop stops the proxy cleanly, as the end of the test otherwise does.
	Stop func()
}

// Open starts a proxy from the text of a flow file, whose listen and admin it ignores.
// If the file names no shelf, the proxy gets an empty one. It takes tasks, and runs them in the test's process.
// Its pool has 4 cores and 8 GB.
func Open(t testing.TB, file string) *Proxy {
	t.Helper()
	return OpenWith(t, file, flow.Options{})
}

// OpenWith is Open with options. It sets their Log.
func OpenWith(t testing.TB, file string, o flow.Options) *Proxy {
	t.Helper()
	config, err := flow.Parse("flows.yaml", []byte(file))
	if err != nil {
		t.Fatal(err)
	}
	config.Listen, config.Admin = "127.0.0.1:0", "127.0.0.1:0"
	if config.Shelf == "" {
		config.Shelf = t.TempDir()
	}
	p := &Proxy{Front: newFront(t), Shelf: config.Shelf}
	o.Log = slog.New(slog.NewTextHandler(p.Log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	beforeStart := o.BeforeStart
	o.BeforeStart = func(ctx context.Context, store shelf.Store) error {
		p.Store = store
		if beforeStart == nil {
			return nil
		}
		return beforeStart(ctx, store)
	}

	// The test's context ends before its cleanups run, and some of those still need the proxy.
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	started := make(chan server.Info, 1)
	ended := make(chan error, 1)
	go func() {
		ended <- server.Run(ctx, server.Config{
			Proxy:   config,
			Options: o,
			Token:   Token,
			Tasks:   &server.TaskConfig{Capacity: alloc.Bundle("", 4, 8e9, 0), Runner: queue.InProcess{}},
			Started: func(info server.Info) error {
				started <- info
				return nil
			},
		})
	}()
	select {
	case info := <-started:
		p.Proxy = info.Proxy
		p.Listen, p.Admin = info.Listen.String(), info.Admin.String()
	case err := <-ended:
		cancel()
		t.Fatal(err)
	}

	p.Stop = sync.OnceFunc(func() {
		p.client.CloseIdleConnections()
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("stop the proxy: %v", err)
		}
	})
	t.Cleanup(p.Stop)
	return p
}
