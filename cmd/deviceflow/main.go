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

// These are the exit statuses other than success.
const (
	exitFailure  = 1
	exitBadInput = 2 // The command line or a file is wrong.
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

// run runs the command that the arguments name, and returns the exit status.
func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// After stop, a second signal ends the process at once. The delay is for `timeout`, which sends its signal twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(250*time.Millisecond, stop) })

	root := rootCommand()
	// Cobra's own errors have no type. They are the ones that come before a command has started.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}

	fmt.Fprintln(os.Stderr, "deviceflow:", err)
	if hasType[usageError](err) || !started {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
		return exitBadInput
	}
	if isBadInput(err) {
		return exitBadInput
	}
	return exitFailure
}

// isBadInput reports whether err is a fault in a user's file, or a server's refusal of what the user sent.
func isBadInput(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusBadRequest {
		return true
	}
	return hasType[*flow.ConfigError](err) || hasType[*strict.Error](err) || hasType[*sheet.Error](err)
}

func hasType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "deviceflow",
		Short: "A traffic-shaping proxy between devices and a cloud service",
		Long: `DeviceFlow stands in front of a cloud service, holds devices' messages on shelves,
and releases them by a threshold, at time points, or along a curve f(t), with dropout.`,
		Example:       "  deviceflow demo\n  deviceflow serve --upstream http://127.0.0.1:9000 --batches 10 --dropout 0.1",
		Version:       version().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addGroup(root, "Shape traffic:",
		demoCommand(), serveCommand(), planCommand(), flowsCommand(), shelfCommand(), webCommand(), presetsCommand(), importCommand())
	addGroup(root, "Test a service:", loadCommand(), reportCommand())
	addGroup(root, "Simulate devices:",
		newCommand(), runCommand(), tasksCommand(), allocCommand(), aggregatorCommand(), phonesCommand(), edgeCommand(), workerCommand())
	root.AddCommand(versionCommand(), taskProcessCommand())
	addCompletions(root)
	acceptPointZero(root)
	return root
}

// addGroup adds commands that the help lists under a title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// showHelp is the RunE of a command that only groups others. With no RunE, cobra would accept an unknown subcommand.
func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }
