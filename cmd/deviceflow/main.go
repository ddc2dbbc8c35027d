// Command deviceflow shapes the traffic between devices and a cloud service.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/shelf/redis"
)

func main() {
	// On one core, Go would run nothing else for much of each sync to disk.
	if runtime.GOMAXPROCS(0) == 1 && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(2)
	}
	// Go collects garbage before a container's limit is reached. An error means that there is no limit to read.
	_, _ = memlimit.Set()
	redis.Silence()
	os.Exit(run())
}

// run returns the exit status: 0 for success, 1 for a failure, 2 for a wrong call or file.
func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once. The wait is for `timeout`, which sends its one signal twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(250*time.Millisecond, stop) })

	began := false
	root := &cobra.Command{
		Use:   "deviceflow",
		Short: "A traffic-shaping proxy between devices and a cloud service",
		Long: `DeviceFlow stands in front of a cloud service, holds devices' messages on shelves,
and releases them by a threshold, at time points, or along a curve f(t), with dropout.`,
		Example:          "  deviceflow demo\n  deviceflow serve --upstream http://127.0.0.1:9000 --batches 10 --dropout 0.1",
		Version:          version().Version,
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { began = true },
	}
	addGroup(root, "Shape traffic:", demoCommand(), serveCommand(), planCommand(), flowsCommand(), webCommand(), presetsCommand(), importCommand())
	addGroup(root, "Test a service:", loadCommand(), reportCommand())
	addGroup(root, "Simulate devices:", runCommand(), tasksCommand(), allocCommand(), aggregatorCommand(), phonesCommand(), edgeCommand(), workerCommand())
	root.AddCommand(versionCommand(), taskProcessCommand())
	addCompletions(root)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}

	fmt.Fprintln(os.Stderr, "deviceflow:", err)
	if is[usageError](err) || !began {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
		return 2
	}
	wrongFile := is[*flow.ConfigError](err) || is[*strict.Error](err) || is[*sheet.Error](err)
	if refusal, ok := errors.AsType[*api.Error](err); wrongFile || ok && refusal.Status == http.StatusBadRequest {
		return 2
	}
	return 1
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// A usageError is a fault in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
