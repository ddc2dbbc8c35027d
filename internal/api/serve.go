package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/simdc/deviceflow/flow"
)

// maxConnections keeps the control API within the open files that the proxy sets aside.
const maxConnections = 96

// Serve runs p on devices and its control API on admin until ctx ends. The API outlasts the
// devices' requests, so that /readyz tells a balancer of the stop.
func Serve(ctx context.Context, p *flow.Proxy, devices, admin net.Listener, token string, log *slog.Logger, parts ...Part) error {
	server := &http.Server{
		Handler:           Handler(p, token, parts...),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	failure := make(chan error, 1)
	go func() {
		failure <- server.Serve(netutil.LimitListener(admin, maxConnections))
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
