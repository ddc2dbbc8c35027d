package rig

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/task/queue"
)

// A Proxy runs in the test's own process.
type Proxy struct {
	Front
	Proxy *flow.Proxy
	Shelf string // its folder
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
	if config.Shelf == "" {
		config.Shelf = t.TempDir()
	}
	devices, admin := listen(t), listen(t)
	p := &Proxy{Front: newFront(t), Shelf: config.Shelf}
	p.Listen, p.Admin = devices.Addr().String(), admin.Addr().String()
	o.Log = slog.New(slog.NewTextHandler(p.Log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	proxy, err := flow.Open(t.Context(), config, o)
	if err != nil {
		t.Fatal(err)
	}

	p.Proxy = proxy
	serving, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	tasks, err := queue.Start(serving, proxy.Cluster(), queue.InProcess{}, alloc.Bundle("", 4, 8e9, 0), o.Log)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error, 1)
	go func() {
		served <- api.Serve(serving, proxy, devices, admin, Token, o.Log, api.Tasks(tasks, proxy.Folders), api.Phones(nil, tasks))
	}()
	p.Stop = sync.OnceFunc(func() {
		p.client.CloseIdleConnections()
		stop()
		tasks.Wait()
		if err := errors.Join(<-served, proxy.Close()); err != nil {
			t.Errorf("stop the proxy: %v", err)
		}
	})
	t.Cleanup(p.Stop)
	return p
}
