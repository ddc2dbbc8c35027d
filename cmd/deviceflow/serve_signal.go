package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// A hangupHandler tells the two meanings of SIGHUP apart: a request to reload, and the closing of the terminal.
type hangupHandler struct {
	signals chan os.Signal
	// hadTerminal says that the process started on a terminal, and not under nohup.
	hadTerminal bool
}

// newHangupHandler takes over SIGHUP. From now on the signal does not kill the process, but waits for run.
func newHangupHandler() *hangupHandler {
	h := &hangupHandler{signals: make(chan os.Signal, 1), hadTerminal: hasTerminal() && !signal.Ignored(syscall.SIGHUP)}
	signal.Notify(h.signals, syscall.SIGHUP)
	return h
}

// hasTerminal reports whether the process has a controlling terminal, wherever its log goes.
func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	return terminal.Close() == nil
}

// run sends on reload at each SIGHUP. It returns when ctx ends, or when a SIGHUP means that the terminal has been closed.
func (h *hangupHandler) run(ctx context.Context, reload chan<- struct{}) {
	for {
		select {
		case <-h.signals:
		case <-ctx.Done():
			return
		}
		if h.hadTerminal && !hasTerminal() {
			return
		}
		select {
		case reload <- struct{}{}:
		case <-ctx.Done():
			return
		}
	}
}
