package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/simdc/deviceflow/flow"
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

// Serve runs p on devices and its control API on admin until ctx ends. The API outlasts the
// devices' requests, so that /readyz tells a balancer of the stop.
func Serve(
	ctx context.Context, p *flow.Proxy, devices, admin net.Listener, token string, log *slog.Logger, parts ...Part,
) error {
	server := newServer(newHandler(p, token, parts...), log)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	failure := make(chan error, 1)
	go func() {
		failure <- server.Serve(&listener{Listener: admin})
		stop()
	}()

	p.Serve(ctx, devices)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close()
	}
	if err := <-failure; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
