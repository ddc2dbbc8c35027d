package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server/demo"
)

func demoCommand() *cobra.Command {
	curve, devices, web := newStrategyFlags(), 0, false
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Have 10,000 devices train a model and report through the proxy, and draw what arrives",
		Long: `Start an aggregator, the proxy and the devices on free loopback ports. Each device trains a
model on synthetic clicks and sends its update; the proxy stores them, and releases them along
a curve. Nothing is left behind.`,
		Example: "  deviceflow demo\n  deviceflow demo --web\n  deviceflow demo --curve \"normal(t, 0, 1)\" --domain -4,4 --over 5s --dropout 0.2",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if web {
				return runWebDemo(cmd, curve)
			}
			if curve.curve == "" {
				curve.curve, curve.domain = "sin(t) + 1", cmp.Or(curve.domain, "0,6*pi")
			}
			curve.over = cmp.Or(curve.over, 8*time.Second)
			return runDemo(cmd, curve, devices)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().IntVar(&devices, "devices", 10_000, "how many devices report")
	for _, name := range []string{"curve", "domain", "over", "dropout", "seed"} {
		cmd.Flags().AddFlag(curve.set.Lookup(name))
	}
	cmd.Flags().BoolVar(&web, "web", false, "keep several flows busy and run a task, to explore on the web page")
	addJSON(cmd)
	cmd.AddCommand(cloudCommand(), devicesCommand())
	return cmd
}

func runWebDemo(cmd *cobra.Command, curve *strategyFlags) error {
	if curve.given() != "" || cmd.Flags().Changed("devices") {
		return usagef("--web brings its own flows and devices; change them on the page")
	}
	live, err := demo.NewLive()
	if err != nil {
		return err
	}
	server := &serveFlags{pool: newPoolFlags(), forTasks: true, play: live.Play}
	same := func() (flow.Config, error) { return live.Config, nil }
	return errors.Join(server.serve(cmd, live.Config, same), live.Close())
}

func runDemo(cmd *cobra.Command, curve *strategyFlags, devices int) error {
	one, err := curve.flow()
	if err != nil {
		return err
	}
	if devices < 1 || devices > 10_000_000 {
		return usagef("--devices must be from 1 to 10,000,000")
	}
	line := newProgress(cmd)
	result, err := demo.Run(cmd.Context(), demo.Options{Flow: one, Devices: devices, Progress: func(stage string, done int) { line.show(stage, done, devices) }})
	line.clear()
	if err != nil {
		return inFlagTerms(err)
	}

	return printResult(cmd, result, func(w io.Writer) error {
		fmt.Fprintln(w, drawChart(result.Chart(fmt.Sprintf("%d devices, released along %s over %v", devices, curve.curve, curve.over))))
		fmt.Fprintf(w, "The devices trained a model on synthetic clicks, and the proxy took their %d updates, in %.2f s.\n", devices, result.AcceptSeconds)
		fmt.Fprintf(w, "The service received %d over %.2f s, and %d were dropped.\n", result.Received, result.Seconds, result.Dropped)
		if result.Received > 0 && result.AUC != nil {
			fmt.Fprintf(w, "Their average has an AUC of %.3f on other devices, where guessing has 0.5.\n", *result.AUC)
		}
		if result.Correlation != nil {
			fmt.Fprintf(w, "Correlation with the curve: %.5f. ", *result.Correlation)
		}
		_, err := fmt.Fprintf(w, "99%% came within %.1f ms of their time.\n\nNext: put it before your own service with `deviceflow serve --help`, or train for longer with `deviceflow run --help`.\n", result.LatenessP99)
		return err
	})
}
