package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/server/demo"
)

func cloudCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:     "cloud",
		Short:   "Run only the demo's cloud service, which prints how many messages come each second",
		Example: "  deviceflow demo cloud --listen 127.0.0.1:9000",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runCloud(cmd, listen) },
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:9000", "the `address` to listen on")
	return cmd
}

// runCloud runs the demo's cloud service, and prints a line for each second in which messages came.
func runCloud(cmd *cobra.Command, address string) error {
	listener, err := listenOn(address)
	if err != nil {
		return err
	}
	cloud := demo.StartCloud(listener)
	defer cloud.Close()
	fmt.Fprintf(cmd.ErrOrStderr(), "The cloud service is at http://%v.\n", listener.Addr())

	var printed int64
	printNew := func() error {
		count := cloud.Received() - printed
		if count == 0 {
			return nil
		}
		printed += count
		now := time.Now()
		bar := strings.Repeat("█", int(min(count/10, 60)))
		line := fmt.Sprintf("%s %6d %s\n", now.Format(time.TimeOnly), count, bar)
		return printText(cmd, map[string]any{"time": now, "messages": count}, line)
	}
	if err := repeat(cmd.Context(), time.Second, printNew); err != nil {
		return err
	}
	return printNew() // This shows what came just before the stop.
}

// repeat calls do now and then once a period, until do fails or ctx ends. An error after ctx has ended is ignored.
func repeat(ctx context.Context, period time.Duration, do func() error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		if err := do(); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func devicesCommand() *cobra.Command {
	var (
		devices demo.Devices
		period  time.Duration
	)
	cmd := &cobra.Command{
		Use:     "devices URL",
		Short:   "Run only the demo's devices, each of which posts a small update",
		Example: "  deviceflow demo devices http://127.0.0.1:8080/v1/update --devices 1000",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			devices.URL = args[0]
			if devices.Count < 1 || devices.Connections < 1 || period < 0 {
				return usagef("--devices, --connections and --every must be positive")
			}
			if period == 0 {
				return reportOnce(cmd, devices)
			}
			return repeat(cmd.Context(), period, func() error { return reportOnce(cmd, devices) })
		},
	}
	cmd.Flags().IntVar(&devices.Count, "devices", 1000, "how many devices report")
	cmd.Flags().IntVar(&devices.Connections, "connections", 1000, "how many report at once; a held round needs one for each")
	cmd.Flags().DurationVar(&period, "every", 0, "report again this often (default: once)")
	return cmd
}

func reportOnce(cmd *cobra.Command, devices demo.Devices) error {
	answers, err := devices.Report(cmd.Context())
	if err != nil {
		return inLoadTerms(err)
	}
	return printResult(cmd, map[string]any{"answers": answers}, func(w io.Writer) error {
		for _, status := range slices.Sorted(maps.Keys(answers)) {
			fmt.Fprintln(w, answers[status], "devices got", status, http.StatusText(status))
		}
		return nil
	})
}
