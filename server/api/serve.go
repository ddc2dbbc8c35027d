package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	maxHead     = 32 << 10 // bytes in a request's line and headers
	idleTimeout = time.Minute
)

// newServer returns a server that must be given a [listener].
func newServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:        handler,
		ConnContext:    withConnection,
		MaxHeaderBytes: maxHead,
		ReadTimeout:    stallTimeout, // A timedBody extends it.
		IdleTimeout:    idleTimeout,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// Serve serves a handler from [NewHandler] on admin until ctx ends, and closes admin.
// Calls that are under way then have a second to finish. Serve returns an error only if it could not go on accepting.
func Serve(ctx context.Context, admin net.Listener, handler http.Handler, log *slog.Logger) error {
	server := newServer(handler, log)
	served := make(chan error, 1)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		served <- server.Serve(&listener{Listener: admin})
		stop()
	}()

	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		_ = server.Close()
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
