package server_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/server"
)

// newConfig returns the Config of a server on free ports, and its log.
func newConfig(t *testing.T) (server.Config, *rig.Log) {
	log := new(rig.Log)
	return server.Config{
		Proxy:   flow.Config{Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", Shelf: t.TempDir(), Upstream: flow.URLs{rig.Refusing(t)}},
		Options: flow.Options{Log: slog.New(slog.NewTextHandler(log, nil))},
		Token:   rig.Token,
	}, log
}

func TestATakenPortIsNamedByItsKey(t *testing.T) {
	t.Parallel()
	taken := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	for _, key := range []string{"listen", "admin"} {
		config, _ := newConfig(t)
		if key == "listen" {
			config.Proxy.Listen = taken.Addr().String()
		} else {
			config.Proxy.Admin = taken.Addr().String()
		}
		err := server.Run(t.Context(), config)
		if failure, ok := errors.AsType[*server.ListenError](err); !ok || failure.Key != key {
			t.Errorf("got %v, want a ListenError for %s", err, key)
		}
	}
}

func TestAnErrorFromStartedStopsTheServerAndFreesItsShelf(t *testing.T) {
	t.Parallel()
	config, log := newConfig(t)
	config.Tasks = &server.TaskConfig{}
	refusal := errors.New("refused by the caller")
	config.Started = func(server.Info) error { return refusal }
	for range 2 {
		if err := server.Run(t.Context(), config); !errors.Is(err, refusal) {
			t.Fatalf("got %v, want %v", err, refusal)
		}
	}
	if strings.Contains(log.String(), "msg=stopped") {
		t.Errorf("the log reports a clean stop:\n%s", log)
	}
}

func TestAReloadThatFailsDoesNotStopTheNext(t *testing.T) {
	t.Parallel()
	config, log := newConfig(t)
	reload := make(chan struct{})
	results := make(chan error)
	config.Reload = reload
	config.Reread = func() (flow.Config, error) { return config.Proxy, <-results }
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- server.Run(ctx, config) }()

	for _, result := range []error{errors.New("a typo"), nil} {
		select {
		case reload <- struct{}{}:
			results <- result
		case err := <-ended:
			t.Fatalf("the server ended: %v", err)
		}
	}
	rig.Until(t, "it has reloaded", func() bool { return strings.Contains(log.String(), "reloaded the configuration") })
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
	rig.Contains(t, log.String(), `the old one stays" error="a typo"`, "msg=stopped")
}
