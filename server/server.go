// Package server runs what `deviceflow serve` runs: a proxy, its control API and, if asked, a queue of tasks with their phones.
// It owns the order in which they start and stop. It serves the deviceflow command, and its names may change in any release.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/task/queue"
)

// A Config says what a server runs, and how it reports to its caller.
type Config struct {
	// Proxy describes the proxy. Its Listen and Admin must be set.
	Proxy flow.Config
	// Options are passed to [flow.Open]. Their Log is the whole server's.
	Options flow.Options
	// Token is the control API's token. If it is empty, the server uses [api.EnsureToken].
	Token string
	// Tasks describes the queue of tasks. If it is nil, the server takes no tasks, and leaves a stored queue alone.
	Tasks *TaskConfig

	// Reload, if not nil, makes the server call Reread and apply the result, each time that it receives a value.
	// If either step fails, the server logs that and keeps the old configuration.
	Reload <-chan struct{}
	// Reread returns the proxy's new configuration. It must be set if Reload is.
	Reread func() (flow.Config, error)

	// Started, if not nil, is called once all has started and both ports are open. The server accepts no connection
	// until Started returns. An error stops the server, and Run returns it.
	Started func(Info) error
}

// Info describes a server that has started.
type Info struct {
	// Listen and Admin are the addresses for devices and for the control API.
	Listen, Admin net.Addr
	// DeviceURL is Listen with the scheme that devices use, and AdminURL is the URL of the control API.
	DeviceURL, AdminURL string
	// TokenSource names the file or the variable that has the token. It is empty if the Config gave the token.
	TokenSource string
	// SignInLink signs its reader in to the web page, so it must be kept out of logs.
	SignInLink string

	// Proxy and Queue may be used until Run returns. Queue is nil if the server takes no tasks.
	Proxy *flow.Proxy
	Queue *queue.Manager
}

// Run runs a server until ctx ends, and then stops it cleanly. If a port cannot be opened, the error is a *ListenError.
//
// The server stops in this order. The proxy stops taking requests and lets those under way finish, while running tasks
// go back to the queue. The control API stops after the devices' port, and the store is closed last.
func Run(ctx context.Context, config Config) error {
	if config.Options.Log == nil {
		config.Options.Log = slog.Default()
	}
	s := &server{config: config, log: config.Options.Log}
	defer s.listeners.close()
	if err := s.open(ctx); err != nil {
		return err
	}
	serveErr := s.serve(ctx)
	closeErr := s.proxy.Close()
	if err := errors.Join(serveErr, closeErr); err != nil {
		return err
	}
	s.log.Info("stopped")
	return nil
}

// A server is the state of one call of Run.
type server struct {
	config Config
	log    *slog.Logger

	token       string
	tokenSource string
	listeners   listeners
	proxy       *flow.Proxy
	tasks       *taskService // nil if the server takes no tasks
}

// open finds the phones and the token, and opens the ports and the proxy. If it succeeds, the caller must close the proxy.
func (s *server) open(ctx context.Context) (err error) {
	if s.config.Tasks != nil {
		s.tasks, err = newTaskService(ctx, *s.config.Tasks, s.log)
		if err != nil {
			return err
		}
	}
	s.token = s.config.Token
	if s.token == "" {
		s.token, s.tokenSource, err = api.EnsureToken()
		if err != nil {
			return err
		}
	}
	options := s.config.Options
	options.BeforeStart = s.beforeProxyStarts
	s.proxy, err = flow.Open(ctx, s.config.Proxy, options)
	return err
}

// beforeProxyStarts takes the steps that can fail, while the proxy has not yet changed the store.
// A server that cannot start therefore leaves the flows of other replicas as they were.
func (s *server) beforeProxyStarts(ctx context.Context, store shelf.Store) error {
	if before := s.config.Options.BeforeStart; before != nil {
		if err := before(ctx, store); err != nil {
			return err
		}
	}
	if s.tasks != nil {
		if err := queue.Check(ctx, store); err != nil {
			return err
		}
	}
	return s.listeners.open(ctx, s.config.Proxy)
}

// serve runs the open server until ctx ends. When it returns, nothing but the proxy uses the store.
func (s *server) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()

	background.Go(func() { s.reloadOnRequest(ctx) })
	parts := []api.Part{api.NoTasks()}
	if s.tasks != nil {
		if err := s.tasks.start(ctx, s.proxy.Cluster()); err != nil {
			return err
		}
		background.Go(func() { s.tasks.run(ctx) })
		parts = s.tasks.apiParts(s.proxy.Folders)
	}
	if s.config.Started != nil {
		if err := s.config.Started(s.info()); err != nil {
			return err
		}
	}
	return s.serveListeners(ctx, parts)
}

// serveListeners serves devices and the control API until ctx ends or the API fails.
// The API outlasts the devices' requests, so that /readyz can tell a load balancer of the stop.
func (s *server) serveListeners(ctx context.Context, parts []api.Part) error {
	devicesCtx, stopDevices := context.WithCancel(ctx)
	defer stopDevices()
	apiCtx, stopAPI := context.WithCancel(context.WithoutCancel(ctx))
	handler := api.NewHandler(s.proxy, s.token, parts...)
	apiErr := make(chan error, 1)
	go func() {
		apiErr <- api.Serve(apiCtx, s.listeners.admin, handler, s.log)
		stopDevices()
	}()

	s.proxy.Serve(devicesCtx, s.listeners.devices)
	stopAPI()
	return <-apiErr
}

// reloadOnRequest reloads the proxy's configuration each time that Config.Reload asks, until ctx ends.
func (s *server) reloadOnRequest(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.config.Reload:
			s.reload(ctx)
		}
	}
}

func (s *server) reload(ctx context.Context) {
	config, err := s.config.Reread()
	if err == nil {
		err = s.proxy.Reload(ctx, config)
	}
	if err != nil {
		s.log.Error("the configuration was not reloaded, and the old one stays", "error", err)
		return
	}
	s.log.Info("reloaded the configuration", "flows", len(config.Flows))
}

func (s *server) info() Info {
	listen, admin := s.listeners.devices.Addr(), s.listeners.admin.Addr()
	info := Info{
		Listen:      listen,
		Admin:       admin,
		DeviceURL:   deviceScheme(s.config.Proxy) + "://" + listen.String(),
		AdminURL:    "http://" + admin.String(),
		TokenSource: s.tokenSource,
		SignInLink:  api.Link(admin.String(), s.token),
		Proxy:       s.proxy,
	}
	if s.tasks != nil {
		info.Queue = s.tasks.queue
	}
	return info
}

// deviceScheme returns the scheme of the URL that devices connect to. It names the upstream's protocol, and the proxy's TLS.
func deviceScheme(config flow.Config) string {
	address, _ := upstream.Parse(config.Upstream...) // The Config has been checked.
	return address.SchemeWith(config.TLS != flow.TLS{})
}
