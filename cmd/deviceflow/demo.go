package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/simdc/deviceflow/internal/demo"
)

func demoCommand() *cobra.Command {
	curve, devices := newStrategyFlags(), 0
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Send 10,000 devices through the proxy to a small cloud service, and draw what arrives",
		Long: `Start a small cloud service, the proxy and the devices on free loopback ports. Each device
sends one update; the proxy stores them, and releases them along a curve. Nothing is left behind.`,
		Example: "  deviceflow demo\n  deviceflow demo --curve \"normal(t, 0, 1)\" --domain -4,4 --over 5s --dropout 0.2",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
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
	addJSON(cmd)
	cmd.AddCommand(cloudCommand(), devicesCommand())
	return cmd
}

func runDemo(cmd *cobra.Command, curve *strategyFlags, devices int) error {
	one, err := curve.flow()
	if err != nil {
		return err
	}
	if devices < 1 || devices > 10_000_000 {
		return usagef("--devices must be from 1 to 10,000,000")
	}
	bar := progressbar.NewOptions(devices,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(false), progressbar.OptionClearOnFinish())
	shown := ""
	result, err := demo.Run(cmd.Context(), demo.Options{Flow: one, Devices: devices, Progress: func(stage string, done int) {
		if stage != shown {
			shown = stage
			bar.Reset()
			bar.Describe(stage)
		}
		_ = bar.Set(done) // a bar that cannot be drawn is no reason to stop
	}})
	if err != nil {
		return inFlagTerms(err)
	}

	return printResult(cmd, result, func(w io.Writer) error {
		fmt.Fprintln(w, drawChart(result.Chart(fmt.Sprintf("%d devices, released along %s over %v", devices, curve.curve, curve.over))))
		fmt.Fprintf(w, "The proxy stored and acknowledged %d messages in %.2f s.\n", devices, result.AcceptSeconds)
		fmt.Fprintf(w, "The service received %d over %.2f s, and %d were dropped.\n", result.Received, result.Seconds, result.Dropped)
		if result.Correlation != nil {
			fmt.Fprintf(w, "Correlation with the curve: %.5f. ", *result.Correlation)
		}
		_, err := fmt.Fprintf(w, "99%% came within %.1f ms of their time.\n\nNext: put it before your own service with `deviceflow serve --help`.\n", result.LatenessP99)
		return err
	})
}
