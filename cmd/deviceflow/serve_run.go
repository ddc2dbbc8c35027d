package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/server"
	"github.com/simdc/deviceflow/shelf/embedded"
)

// newLogger returns the logger of a server, which writes to standard error.
func newLogger(cmd *cobra.Command, jsonLog bool) *slog.Logger {
	if jsonLog {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

// runServer connects a server to this process: it passes on SIGHUP, and announces the start.
// It sets the Reload and Started of config, and then calls run, which is [server.Run] or a function that leads to it.
func runServer(cmd *cobra.Command, run func(context.Context, server.Config) error, config server.Config, jsonLog bool) error {
	// A proxy's live heap is small, so Go would collect garbage many times a second. These pages are never touched.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)

	ctx, stop := context.WithCancel(cmd.Context())
	var handling sync.WaitGroup
	defer handling.Wait()
	defer stop()

	hangups := newHangupHandler()
	reload := make(chan struct{})
	config.Reload = reload
	config.Started = func(info server.Info) error {
		handling.Go(func() {
			hangups.run(ctx, reload)
			stop()
		})
		return announce(cmd, info, config.Options.Log, jsonLog)
	}

	err := run(ctx, config)
	if failure, ok := errors.AsType[*server.ListenError](err); ok {
		return adviseOtherAddress(err, failure.Key)
	}
	if errors.Is(err, embedded.ErrLocked) {
		return fmt.Errorf("%w; stop that process, or choose another folder with --shelf", err)
	}
	return err
}

// announce describes a server that has started, on standard error. With --json, it also prints the two addresses.
func announce(cmd *cobra.Command, info server.Info, log *slog.Logger, jsonLog bool) error {
	lines := []string{fmt.Sprintf("Devices connect to %s.", info.DeviceURL)}
	lines = append(lines, info.Proxy.Describe()...)
	lines = append(lines,
		fmt.Sprintf("The control API and metrics are at %s; the token is in %s.", info.AdminURL, info.TokenSource),
		signInAdvice(info, jsonLog))
	text := strings.Join(lines, "\n")
	if jsonLog {
		log.Info(text)
	} else {
		fmt.Fprintln(cmd.ErrOrStderr(), text)
	}

	if !wantsJSON(cmd) {
		return nil
	}
	return printJSON(cmd, map[string]string{"listen": info.Listen.String(), "admin": info.Admin.String()})
}
