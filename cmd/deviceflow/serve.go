package main

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/server"
)

type serveFlags struct {
	file    string
	maxFile *flow.Size
	// overrides has the top-level settings that flags gave. They win over the file's.
	overrides flow.Config
	network   networkFlags

	// These fields describe the single flow of a proxy that has no file. describedFlow puts them together.
	strategy            *strategyFlags
	flow                flow.Flow
	ackReply, dropReply string

	takeTasks bool
	pool      *poolFlags

	fresh, check, jsonLog bool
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
  deviceflow serve --upstream http://127.0.0.1:9000 --up 1MB/s --down 40Mbit/s --latency 60ms
  deviceflow serve --upstream http://127.0.0.1:9000 --reply ack --round-messages 10000 \
      --curve "normal(t, 0, 1)" --domain -4,4 --over 60s`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVarP(&f.file, "config", "c", "", "the flow `file`")
	f.addOverrideFlags(set)
	f.network.add(set)
	f.addFlowFlags(f.strategy.set)
	set.AddFlagSet(f.strategy.set)
	set.BoolVar(&f.takeTasks, "tasks", false, "take tasks, which run programs as this user; it needs no upstream")
	set.AddFlagSet(f.pool.set)
	set.BoolVar(&f.fresh, "fresh", false, "start rounds and counts again from zero; the shelves must be empty")
	set.BoolVar(&f.check, "check", false, "check the configuration and exit")
	set.BoolVar(&f.jsonLog, "log-json", false, "write the log as JSON lines")
	f.maxFile = addMaxFile(set)
	addPhones(cmd)
	addJSON(cmd)
	return cmd
}

// addOverrideFlags adds the flags for top-level settings, which go with a file too.
func (f *serveFlags) addOverrideFlags(set *pflag.FlagSet) {
	set.StringSliceVar((*[]string)(&f.overrides.Upstream), "upstream", nil,
		"the cloud service's `URL`: http(s), grpc(s), ws(s), mqtt(s), tcp or tls; several are balanced")
	set.StringVar(&f.overrides.UpstreamTLS.CA, "upstream-ca", "", "trust the CAs in this `file` for the upstream, in place of the system's")
	set.StringVar(&f.overrides.TLS.Cert, "tls-cert", "", "speak TLS to devices, with the certificate in this `file`")
	set.StringVar(&f.overrides.TLS.Key, "tls-key", "", "and the key in this `file`")
	set.StringVar(&f.overrides.UpstreamHost, "upstream-host", "", "send this `name` as Host, in place of the device's")
	set.StringVar(&f.overrides.Record, "record", "", "write each request, credentials included, to this new `file`, for load --replay")
	set.BoolVar(&f.overrides.Forwarded, "forwarded", false, "add X-Forwarded-For and X-Forwarded-Proto to requests")
	set.StringVar(&f.overrides.Listen, "listen", "", "the `address` that devices connect to (default "+flow.DefaultListen+")")
	set.StringVar(&f.overrides.Admin, "admin", "", "the `address` of the control API and metrics (default "+flow.DefaultAdmin+")")
	set.StringVar(&f.overrides.Shelf, "shelf", "", "the `folder` or redis:// URL where messages wait (default "+flow.DefaultShelf+")")
	set.StringVar(&f.overrides.Bodies, "bodies", "", "with Redis, keep large bodies in this shared `folder` or s3:// bucket")
	set.StringVar(&f.overrides.Journal.File, "journal", "", "add a line for each message to this `file`, for 'deviceflow report'")
	set.BoolVar(&f.overrides.Journal.Devices, "journal-devices", false, "name each message's device in the journal")
	set.StringVar(&f.overrides.Files, "files", "", "let the control API read the files under this `folder`, besides the flow file's")
}

// addFlowFlags adds the flags for a flow's settings outside its strategy.
func (f *serveFlags) addFlowFlags(set *pflag.FlagSet) {
	set.IntVar(&f.flow.Round.Messages, "round-messages", 0, "close a round at `N` messages")
	set.DurationVar((*time.Duration)(&f.flow.Round.Idle), "round-idle", 0, "close a round after this long without a message")
	set.DurationVar((*time.Duration)(&f.flow.Round.Timeout), "round-timeout", 0, "close a round this long after its first message")
	set.BoolVar(&f.flow.Round.Manual, "round-manual", false, "close rounds only through the control API")
	set.StringVar((*string)(&f.flow.Reply), "reply", "",
		"the `mode` of answering: hold the device for the upstream's answer (default), or ack with 202 once stored")
	set.StringVar((*string)(&f.flow.Order), "order", "",
		"with ack, `whose` messages keep their order: each sender's (default), the flow's, or none")
	set.StringVar(&f.ackReply, "ack-reply", "",
		"with ack, the `answer` that devices get: a status, or as in a file, \"{status: 200, body: ok}\"")
	set.StringVar(&f.dropReply, "drop-reply", "",
		"with hold, the `answer` to a dropped request: likewise, or reset; to a message: silent or reset")
	set.StringVar(&f.flow.Match.Path, "path", "",
		"shape only this `path`, or this prefix if it ends in * (default: every POST, PUT and PATCH)")
	set.StringVar(&f.flow.Match.Topic, "topic", "", "shape only the MQTT publishes that fit this `filter`, such as fleet/+/update")
	set.StringVar((*string)(&f.flow.Each), "each", "",
		"the `unit` to shape: each request (default), or each message inside a WebSocket or a gRPC stream")
	set.StringVar(&f.flow.Preset, "preset", "", "shape what the preset with this `name` or file says; 'deviceflow presets' lists them")
	set.DurationVar((*time.Duration)(&f.flow.MaxHold), "max-hold", 0,
		"tell a request that has been held this long to retry; with a key it keeps its place")
	set.Float64Var(&f.flow.MaxRate, "max-rate", 0, "send at most `N` messages a second")
}

func (f *serveFlags) run(cmd *cobra.Command, _ []string) error {
	proxy, err := f.proxyConfig()
	if err != nil {
		return err
	}
	log := newLogger(cmd, f.jsonLog && !f.check) // A check always writes its warnings as text.
	tasks, err := f.taskConfig(cmd, log)
	if err != nil {
		return err
	}

	if f.check {
		if err := proxy.Check(); err != nil {
			return f.blameFlags(cmd, err)
		}
		return printText(cmd, map[string]int{"flows": len(proxy.Flows)}, "The configuration is good.\n")
	}
	config := server.Config{
		Proxy:   proxy,
		Options: flow.Options{Log: log, Fresh: f.fresh},
		Tasks:   tasks,
		Reread:  f.proxyConfig,
	}
	return f.blameFlags(cmd, runServer(cmd, server.Run, config, f.jsonLog))
}

// blameFlags rewords an error about the configuration if a flag gave the setting at fault, and not the file.
func (f *serveFlags) blameFlags(cmd *cobra.Command, err error) error {
	fault, ok := errors.AsType[*strict.Error](err)
	overridden := ok && cmd.Flags().Changed(flagOfKey(overridableKey(fault.Path)))
	if f.file == "" || overridden {
		return inFlagTerms(err)
	}
	return err
}

// overridableKey returns the key of the setting that a flag would replace, given the path of a fault.
func overridableKey(path string) string {
	if keys := keysOf(path); len(keys) > 1 && keys[0] == "network" {
		return keys[1]
	}
	return path
}

// proxyConfig returns the proxy's configuration. It reads the file again at each call.
func (f *serveFlags) proxyConfig() (flow.Config, error) {
	config, err := f.baseConfig()
	if err != nil {
		return flow.Config{}, err
	}
	f.applyOverrides(&config)
	if err := f.network.apply(&config); err != nil {
		return flow.Config{}, err
	}
	if f.overrides.Journal.Devices && config.Journal.File == "" {
		return flow.Config{}, usagef("--journal-devices needs a journal; add --journal FILE")
	}
	config.MayBeEmpty = f.takeTasks
	return config, nil
}

// baseConfig returns the configuration before the overrides: the file's, or one with the flow that flags describe, if any.
func (f *serveFlags) baseConfig() (flow.Config, error) {
	flowFlag := f.strategy.firstGiven()
	if f.file != "" {
		if flowFlag != "" {
			return flow.Config{}, usagef("--%s describes a flow, and so does %s; give one or the other", flowFlag, f.file)
		}
		return flow.Load(f.file, *f.maxFile)
	}
	onlyTasks := f.takeTasks && flowFlag == ""
	if len(f.overrides.Upstream) == 0 && !onlyTasks {
		return flow.Config{}, usagef(
			"give a flow file with -c, or the cloud service's URL with --upstream; to take tasks only, give --tasks")
	}
	if flowFlag == "" {
		return flow.Config{}, nil
	}
	if f.network.given() && f.strategy.onlySeedGiven() {
		return flow.Config{Network: flow.Network{Seed: &f.strategy.seed}}, nil
	}
	settings, err := f.describedFlow()
	return flow.Config{Flows: []flow.Flow{settings}}, err
}

// describedFlow returns the flow that the flags describe.
func (f *serveFlags) describedFlow() (flow.Flow, error) {
	base, err := f.strategy.flow()
	if err != nil {
		return flow.Flow{}, err
	}
	settings := f.flow
	settings.ID = base.ID
	settings.Strategy = base.Strategy
	settings.Seed = base.Seed
	if err := decodeFlag("ack-reply", f.ackReply, &settings.AckReply); err != nil {
		return flow.Flow{}, err
	}
	if err := decodeFlag("drop-reply", f.dropReply, &settings.DropReply); err != nil {
		return flow.Flow{}, err
	}
	return settings, nil
}

// applyOverrides replaces the settings of c that flags gave, and fills in the default addresses.
func (f *serveFlags) applyOverrides(c *flow.Config) {
	o := &f.overrides
	if len(o.Upstream) > 0 {
		c.Upstream = o.Upstream
	}
	c.UpstreamHost = cmp.Or(o.UpstreamHost, c.UpstreamHost)
	c.UpstreamTLS.CA = cmp.Or(o.UpstreamTLS.CA, c.UpstreamTLS.CA)
	c.TLS.Cert = cmp.Or(o.TLS.Cert, c.TLS.Cert)
	c.TLS.Key = cmp.Or(o.TLS.Key, c.TLS.Key)
	c.Listen = cmp.Or(o.Listen, c.Listen, flow.DefaultListen)
	c.Admin = cmp.Or(o.Admin, c.Admin, flow.DefaultAdmin)
	c.Shelf = cmp.Or(o.Shelf, c.Shelf)
	c.Bodies = cmp.Or(o.Bodies, c.Bodies)
	c.Files = cmp.Or(o.Files, c.Files)
	c.Journal.File = cmp.Or(o.Journal.File, c.Journal.File)
	c.Journal.Devices = o.Journal.Devices || c.Journal.Devices
	c.Record = o.Record
	c.Forwarded = o.Forwarded || c.Forwarded
}

// taskConfig returns what the flags give to tasks. Without --tasks it returns nil, and warns of the flags that have no effect.
func (f *serveFlags) taskConfig(cmd *cobra.Command, log *slog.Logger) (*server.TaskConfig, error) {
	if !f.takeTasks {
		if ignored := givenTaskSettings(cmd); len(ignored) > 0 {
			log.Warn("these settings have no effect without --tasks", "ignored", strings.Join(ignored, " "))
		}
		return nil, nil
	}
	capacity, err := f.pool.amounts()
	if err != nil {
		return nil, err
	}
	tasks := &server.TaskConfig{Capacity: capacity}
	// A server should not start an adb server unasked, so it has phones only if --phones says where they are.
	if phonesFile(cmd) != "" {
		phones, err := phonesConfig(cmd)
		if err != nil {
			return nil, err
		}
		tasks.Phones = &phones
	}
	return tasks, nil
}

// givenTaskSettings names the flags and variables for tasks that the user has set.
func givenTaskSettings(cmd *cobra.Command) []string {
	var names []string
	for _, name := range []string{"cpu", "memory", "gpu", "phones"} {
		if cmd.Flags().Changed(name) {
			names = append(names, "--"+name)
		}
	}
	if phonesFile(cmd) != "" && !cmd.Flags().Changed("phones") {
		names = append(names, phonesVariable)
	}
	return names
}
