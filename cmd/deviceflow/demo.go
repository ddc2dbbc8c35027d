package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server"
	"github.com/simdc/deviceflow/server/demo"
)

type demoFlags struct {
	strategy *strategyFlags
	devices  int
	web      bool
	broker   string
}

func demoCommand() *cobra.Command {
	f := &demoFlags{strategy: newStrategyFlags()}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Have 10,000 devices train a model and report through the proxy, and draw what arrives",
		Long: `Start an aggregator, the proxy and the devices on free loopback ports. Each device trains a
model on synthetic clicks and sends its update; the proxy stores them, and releases them along
a curve. With --broker, the devices publish over MQTT, and a subscriber at your broker
counts what arrives. Nothing is left behind.`,
		Example: `  deviceflow demo
  deviceflow demo --web
  deviceflow demo --broker mqtt://127.0.0.1:1883
  deviceflow demo --curve "normal(t, 0, 1)" --domain -4,4 --over 5s --dropout 0.2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.web {
				return f.runWeb(cmd)
			}
			return f.runRound(cmd)
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.IntVar(&f.devices, "devices", 10_000, "how many devices report")
	for _, name := range []string{"curve", "domain", "over", "dropout", "seed"} {
		set.AddFlag(f.strategy.set.Lookup(name))
	}
	set.StringVar(&f.broker, "broker", "", "publish over MQTT, to the broker at this `address`, as in mqtt://user:password@host:1883")
	set.BoolVar(&f.web, "web", false, "keep several flows busy and run a task, to explore on the web page")
	addJSON(cmd)
	cmd.AddCommand(cloudCommand(), devicesCommand())
	return cmd
}

func (f *demoFlags) runWeb(cmd *cobra.Command) error {
	if f.strategy.firstGiven() != "" || cmd.Flags().Changed("devices") || f.broker != "" {
		return usagef("--web brings its own flows and devices; change them on the page")
	}
	const jsonLog = false
	config := server.Config{Options: flow.Options{Log: newLogger(cmd, jsonLog)}}
	return runServer(cmd, demo.RunLive, config, jsonLog)
}

func (f *demoFlags) runRound(cmd *cobra.Command) error {
	if f.strategy.curve == "" {
		f.strategy.curve = "sin(t) + 1"
		f.strategy.domain = cmp.Or(f.strategy.domain, "0,6*pi")
	}
	f.strategy.over = cmp.Or(f.strategy.over, 8*time.Second)
	settings, err := f.strategy.flow()
	if err != nil {
		return err
	}
	if f.devices < 1 || f.devices > 10_000_000 {
		return usagef("--devices must be from 1 to 10,000,000")
	}

	run := demo.Run
	if f.broker != "" {
		broker, err := parseBroker(f.broker)
		if err != nil {
			return err
		}
		run = func(ctx context.Context, o demo.Options) (*demo.Result, error) { return demo.RunMQTT(ctx, o, broker) }
	}

	bar := newProgress(cmd)
	result, err := run(cmd.Context(), demo.Options{
		Flow:     settings,
		Devices:  f.devices,
		Progress: func(stage string, done int) { bar.show(stage, done, f.devices) },
	})
	bar.clear()
	if err != nil {
		return inFlagTerms(err)
	}
	return printResult(cmd, result, func(w io.Writer) error { return f.printRound(w, result) })
}

// parseBroker reads the value of --broker, whose scheme may be left out.
func parseBroker(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "mqtt://" + text
	}
	broker, err := url.Parse(text)
	if err != nil || broker.Hostname() == "" || broker.Scheme != "mqtt" && broker.Scheme != "mqtts" {
		return nil, usagef("--broker must be an address such as 127.0.0.1:1883, or a URL that begins with mqtt:// or mqtts://")
	}
	return broker, nil
}

func (f *demoFlags) printRound(w io.Writer, result *demo.Result) error {
	title := fmt.Sprintf("%d devices, released along %s over %v", f.devices, f.strategy.curve, f.strategy.over)
	fmt.Fprintln(w, drawChart(result.Chart(title)))
	work, receiver := "trained a model on synthetic clicks", "The service"
	next := "put it before your own service with `deviceflow serve --help`, or train for longer with `deviceflow run --help`"
	if f.broker != "" {
		work, receiver = "published over MQTT and disconnected", "A subscriber at the broker"
		next = "put it before your broker with `deviceflow serve --upstream mqtt://HOST --topic 'fleet/+/update' --delay 2s`"
	}
	fmt.Fprintf(w, "The devices %s, and the proxy took their %d updates, in %.2f s.\n", work, f.devices, result.AcceptSeconds)
	fmt.Fprintf(w, "%s received %d over %.2f s, and %d were dropped.\n", receiver, result.Received, result.Seconds, result.Dropped)
	if result.Received > 0 && result.AUC != nil {
		fmt.Fprintf(w, "Their average has an AUC of %.3f on other devices, where guessing has 0.5.\n", *result.AUC)
	}
	if result.Correlation != nil {
		fmt.Fprintf(w, "Correlation with the curve: %.5f. ", *result.Correlation)
	}
	fmt.Fprintf(w, "99%% came within %.1f ms of their time.\n\n", result.LatenessP99)
	_, err := fmt.Fprintf(w, "Next: %s.\n", next)
	return err
}
