package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/simdc/deviceflow/flow"
)

// A reloader has a proxy read its configuration again at each SIGHUP.
type reloader struct {
	hangups     chan os.Signal
	hadTerminal bool
}

// newReloader takes over SIGHUP, so that one which comes during the start waits, and does not kill.
func newReloader() *reloader {
	r := &reloader{hangups: make(chan os.Signal, 1), hadTerminal: onTerminal() && !signal.Ignored(syscall.SIGHUP)}
	signal.Notify(r.hangups, syscall.SIGHUP)
	return r
}

// onTerminal reports whether the process has a controlling terminal, wherever its log goes.
func onTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	return err == nil && terminal.Close() == nil
}

// run returns when ctx ends, or when a SIGHUP means that the proxy's terminal has been closed.
func (r *reloader) run(ctx context.Context, proxy *flow.Proxy, read func() (flow.Config, error), log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.hangups:
		}
		if r.hadTerminal && !onTerminal() {
			return
		}
		config, err := read()
		if err == nil {
			err = proxy.Reload(ctx, config)
		}
		if err != nil {
			log.Error("the configuration was not reloaded, and the old one stays", "error", err)
		} else {
			log.Info("reloaded the configuration", "flows", len(config.Flows))
		}
	}
}
