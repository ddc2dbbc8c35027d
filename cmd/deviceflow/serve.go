package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/task/queue"
)

type serveFlags struct {
	file     string
	maxFile  *flow.Size
	top      flow.Config // overrides the file
	flow     flow.Flow   // what strategy does not cover
	strategy *strategyFlags
	pool     *poolFlags

	ackReply, dropReply string

	fresh, check, jsonLog, forTasks bool

	play func(context.Context, net.Addr, *queue.Manager) error // if set, is called once devices can connect
}

func serveCommand() *cobra.Command {
	f := &serveFlags{strategy: newStrategyFlags(), pool: newPoolFlags()}
	cmd := &cobra.Command{
		Use:   "serve (-c FILE | --upstream URL [strategy flags] | --tasks)",
		Short: "Run the proxy, and with --tasks the queue of tasks",
		Long: `Run the proxy, with the flows of a file or with one flow that flags describe.
Requests that no flow takes pass through. SIGHUP reloads the file, and SIGTERM or Ctrl-C stops it cleanly.`,
		Example: `  deviceflow serve -c examples/curve.yaml
  deviceflow serve --tasks --cpu 8
  deviceflow serve --upstream http://127.0.0.1:9000 --batches 10 --dropout 0.1
  deviceflow serve --preset flower --upstream grpc://127.0.0.1:9092 --dropout 0.2
  deviceflow serve --upstream http://127.0.0.1:9000 --reply ack --round-messages 10000 \
      --curve "normal(t, 0, 1)" --domain -4,4 --over 60s`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	one := f.strategy.set
	one.IntVar(&f.flow.Round.Messages, "round-messages", 0, "close a round at `N` messages")
	one.DurationVar((*time.Duration)(&f.flow.Round.Idle), "round-idle", 0, "close a round after this long without a message")
	one.DurationVar((*time.Duration)(&f.flow.Round.Timeout), "round-timeout", 0, "close a round this long after its first message")
	one.BoolVar(&f.flow.Round.Manual, "round-manual", false, "close rounds only through the control API")
	one.StringVar((*string)(&f.flow.Reply), "reply", "", "the `mode` of answering: hold the device for the upstream's answer (default), or ack with 202 once stored")
	one.StringVar((*string)(&f.flow.Order), "order", "", "with ack, `whose` messages keep their order: each sender's (default), the flow's, or none")
	one.StringVar(&f.ackReply, "ack-reply", "", "with ack, the `answer` that devices get: a status, or as in a file, \"{status: 200, body: ok}\"")
	one.StringVar(&f.dropReply, "drop-reply", "", "with hold, the `answer` to a dropped request: likewise, or reset")
	one.StringVar(&f.flow.Match.Path, "path", "", "shape only this `path`, or this prefix if it ends in * (default: every POST, PUT and PATCH)")
	one.StringVar(&f.flow.Preset, "preset", "", "shape what the preset with this `name` or file says; 'deviceflow presets' lists them")
	one.DurationVar((*time.Duration)(&f.flow.MaxHold), "max-hold", 0, "tell a request that has been held this long to retry; with a key it keeps its place")
	one.Float64Var(&f.flow.MaxRate, "max-rate", 0, "send at most `N` messages a second")

	set := cmd.Flags()
	set.SortFlags = false
	set.StringVarP(&f.file, "config", "c", "", "the flow `file`")
	set.StringSliceVar((*[]string)(&f.top.Upstream), "upstream", nil, "the cloud service's `URL`: http, https, grpc or grpcs; several are balanced")
	set.StringVar(&f.top.UpstreamTLS.CA, "upstream-ca", "", "trust the CAs in this `file` for the upstream, in place of the system's")
	set.StringVar(&f.top.TLS.Cert, "tls-cert", "", "speak TLS to devices, with the certificate in this `file`")
	set.StringVar(&f.top.TLS.Key, "tls-key", "", "and the key in this `file`")
	set.StringVar(&f.top.UpstreamHost, "upstream-host", "", "send this `name` as Host, in place of the device's")
	set.BoolVar(&f.top.Forwarded, "forwarded", false, "add X-Forwarded-For and X-Forwarded-Proto to requests")
	set.StringVar(&f.top.Listen, "listen", "", "the `address` that devices connect to (default "+flow.DefaultListen+")")
	set.StringVar(&f.top.Admin, "admin", "", "the `address` of the control API and metrics (default "+flow.DefaultAdmin+")")
	set.StringVar(&f.top.Shelf, "shelf", "", "the `folder` or redis:// URL where messages wait (default "+flow.DefaultShelf+")")
	set.StringVar(&f.top.Journal.File, "journal", "",
		"add a line for each message to this `file`, for 'deviceflow report'")
	set.BoolVar(&f.top.Journal.Devices, "journal-devices", false, "name each message's device in the journal")
	set.StringVar(&f.top.Files, "files", "", "let the control API read the files under this `folder`, besides the flow file's")
	set.AddFlagSet(one)
	set.BoolVar(&f.forTasks, "tasks", false, "take tasks, which run programs as this user; it needs no upstream")
	set.AddFlagSet(f.pool.set)
	set.BoolVar(&f.fresh, "fresh", false, "start rounds and counts again from zero; the shelves must be empty")
	set.BoolVar(&f.check, "check", false, "check the configuration and exit")
	set.BoolVar(&f.jsonLog, "log-json", false, "write the log as JSON lines")
	f.maxFile = addMaxFile(set)
	addPhones(cmd)
	addJSON(cmd)
	return cmd
}

func (f *serveFlags) config() (c flow.Config, err error) {
	switch given := f.strategy.given(); {
	case f.file != "" && given != "":
		return c, usagef("--%s describes a flow, and so does %s; give one or the other", given, f.file)
	case f.file != "":
		c, err = flow.Load(f.file, *f.maxFile)
	case len(f.top.Upstream) == 0 && (!f.forTasks || given != ""):
		return c, usagef("give a flow file with -c, or the cloud service's URL with --upstream; to take tasks only, give --tasks")
	case given != "":
		var one flow.Flow
		one, err = f.strategy.flow()
		f.flow.ID, f.flow.Strategy, f.flow.Seed = one.ID, one.Strategy, one.Seed
		err = cmp.Or(err, decodeFlag("ack-reply", f.ackReply, &f.flow.AckReply), decodeFlag("drop-reply", f.dropReply, &f.flow.DropReply))
		c.Flows = []flow.Flow{f.flow}
	}
	if len(f.top.Upstream) > 0 {
		c.Upstream = f.top.Upstream
	}
	c.UpstreamHost, c.UpstreamTLS.CA = cmp.Or(f.top.UpstreamHost, c.UpstreamHost), cmp.Or(f.top.UpstreamTLS.CA, c.UpstreamTLS.CA)
	c.TLS.Cert, c.TLS.Key = cmp.Or(f.top.TLS.Cert, c.TLS.Cert), cmp.Or(f.top.TLS.Key, c.TLS.Key)
	c.Listen, c.Admin = cmp.Or(f.top.Listen, c.Listen, flow.DefaultListen), cmp.Or(f.top.Admin, c.Admin, flow.DefaultAdmin)
	c.Shelf, c.Journal.File = cmp.Or(f.top.Shelf, c.Shelf), cmp.Or(f.top.Journal.File, c.Journal.File)
	c.Journal.Devices = c.Journal.Devices || f.top.Journal.Devices
	if err == nil && f.top.Journal.Devices && c.Journal.File == "" {
		err = usagef("--journal-devices needs a journal; add --journal FILE")
	}
	c.Files = cmp.Or(f.top.Files, c.Files)
	c.Forwarded = c.Forwarded || f.top.Forwarded
	c.MayBeEmpty = f.forTasks
	return c, err
}

func (f *serveFlags) run(cmd *cobra.Command, _ []string) error {
	config, err := f.config()
	switch {
	case err != nil:
		return err
	case f.check:
		if err := f.checkTaskFlags(cmd); err != nil {
			return err
		}
		if err = config.Check(); err == nil {
			return printResult(cmd, map[string]int{"flows": len(config.Flows)}, func(w io.Writer) error {
				_, err := fmt.Fprintln(w, "The configuration is good.")
				return err
			})
		}
	default:
		err = f.serve(cmd, config, f.config)
	}
	// A flag may have replaced the part of the file that is at fault.
	if fault, ok := errors.AsType[*strict.Error](err); f.file == "" || ok && cmd.Flags().Changed(strings.ReplaceAll(fault.Path, "_", "-")) {
		return inFlagTerms(err)
	}
	return err
}

// serve runs a proxy until it is told to stop. At a SIGHUP it calls reread for a new configuration.
func (f *serveFlags) serve(cmd *cobra.Command, config flow.Config, reread func() (flow.Config, error)) (err error) {
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	if f.jsonLog {
		log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	}
	tasks, err := f.newTaskServer(cmd, log)
	if err != nil {
		return err
	}
	token, tokenSource, err := api.EnsureToken()
	if err != nil {
		return err
	}
	var ports listeners
	defer ports.close()
	reloads := newReloader()
	proxy, err := flow.Open(cmd.Context(), config, flow.Options{
		Log: log, Fresh: f.fresh,
		BeforeStart: func(ctx context.Context, store shelf.Store) error {
			if err := tasks.check(ctx, store); err != nil {
				return err
			}
			return ports.open(ctx, config)
		},
	})
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, proxy.Close()); err == nil {
			log.Info("stopped")
		}
	}()

	// A proxy's live heap is small, so Go would collect garbage many times a second. These pages are never touched.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)

	serving, stop := context.WithCancel(cmd.Context())
	var reloading sync.WaitGroup
	defer reloading.Wait()
	defer stop()
	reloading.Go(func() {
		reloads.run(serving, proxy, reread, log)
		stop()
	})
	if err := tasks.start(serving, proxy.Cluster()); err != nil {
		return err
	}
	defer tasks.stop()

	devices, admin := ports.devices, ports.admin
	scheme := "http"
	if len(config.Upstream) > 0 && strings.HasPrefix(strings.ToLower(config.Upstream[0]), "grpc") {
		scheme = "grpc"
	}
	if config.TLS != (flow.TLS{}) {
		scheme += "s"
	}
	lines := append([]string{fmt.Sprintf("Devices connect to %s://%v.", scheme, devices.Addr())}, proxy.Describe()...)
	lines = append(lines, fmt.Sprintf("The control API and metrics are at http://%v; the token is in %s.", admin.Addr(), tokenSource))
	lines = append(lines, signInAdvice(admin.Addr().String(), token, f.jsonLog))
	if f.jsonLog {
		log.Info(strings.Join(lines, "\n"))
	} else {
		fmt.Fprintln(cmd.ErrOrStderr(), strings.Join(lines, "\n"))
	}
	addresses := map[string]string{"listen": devices.Addr().String(), "admin": admin.Addr().String()}
	if f.play != nil {
		if err := f.play(cmd.Context(), devices.Addr(), tasks.manager); err != nil {
			return err
		}
	}
	if err := printResult(cmd, addresses, func(io.Writer) error { return nil }); err != nil {
		return err
	}
	return api.Serve(serving, proxy, devices, admin, token, log, tasks.parts(proxy.Folders)...)
}

// listeners are a proxy's two ports.
type listeners struct{ devices, admin net.Listener }

func (l *listeners) open(ctx context.Context, config flow.Config) (err error) {
	if l.devices, err = wire.Listen(ctx, config.Listen); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	if l.admin, err = net.Listen("tcp", config.Admin); err != nil {
		return fmt.Errorf("%w; choose another address with --admin", err)
	}
	return nil
}

func (l *listeners) close() {
	for _, listener := range []net.Listener{l.devices, l.admin} {
		if listener != nil {
			_ = listener.Close() // serving may have closed it already
		}
	}
}
