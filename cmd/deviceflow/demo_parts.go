package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := net.Listen("tcp", listen)
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			cloud := demo.StartCloud(l)
			defer cloud.Close()
			fmt.Fprintf(cmd.ErrOrStderr(), "The cloud service is at http://%v.\n", l.Addr())
			var shown int64
			show := func() error {
				n := cloud.Received() - shown
				if shown += n; n == 0 {
					return nil
				}
				return printResult(cmd, map[string]any{"time": time.Now(), "messages": n}, func(w io.Writer) error {
					_, err := fmt.Fprintf(w, "%s %6d %s\n", time.Now().Format(time.TimeOnly), n, strings.Repeat("█", int(min(n/10, 60))))
					return err
				})
			}
			return cmp.Or(every(cmd, time.Second, show), show()) // the last time for what came just before the stop
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:9000", "the `address` to listen on")
	return cmd
}

// every calls do now and then once a period, until it fails or the command is told to stop.
func every(cmd *cobra.Command, period time.Duration, do func() error) error {
	for tick := time.Tick(period); ; {
		if err := do(); err != nil && cmd.Context().Err() == nil {
			return err
		}
		select {
		case <-tick:
		case <-cmd.Context().Done():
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
			return every(cmd, period, func() error { return reportOnce(cmd, devices) })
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
