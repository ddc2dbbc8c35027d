// Command withphones runs a command beside simulated phones. DEVICEFLOW_PHONES names a phones file for them.
//
//	go run ./internal/rig/withphones deviceflow phones list
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/simdc/deviceflow/internal/rig/phonerig"
)

func main() {
	log.SetFlags(0)
	high := flag.Int("high", 2, "phones of the grade high")
	low := flag.Int("low", 2, "phones of the grade low")
	stage := flag.Duration("stage", 2*time.Second, "the least time of a measured stage")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("usage: withphones [-high N] [-low N] [-stage D] COMMAND...")
	}
	highProfiles := []phonerig.Profile{phonerig.Stock, phonerig.Guarded}
	lowProfiles := []phonerig.Profile{phonerig.Milli, phonerig.Inverse}
	var profiles []phonerig.Profile
	for i := range *high {
		profiles = append(profiles, highProfiles[i%len(highProfiles)])
	}
	for i := range *low {
		profiles = append(profiles, lowProfiles[i%len(lowProfiles)])
	}
	err := run(profiles, *stage, flag.Args())
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		log.Fatal("withphones: ", err)
	}
}

func run(profiles []phonerig.Profile, stage time.Duration, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	programs, err := os.MkdirTemp("", "deviceflow-programs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	if err := phonerig.BuildProgram(ctx, programs); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0") // adb cannot choose a port by itself
	if err != nil {
		return err
	}
	_ = listener.Close()
	lab, err := phonerig.Start(ctx, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), profiles...)
	if err != nil {
		return err
	}
	defer lab.Close()
	file, err := lab.WriteFile(map[string]any{"programs": programs, "stage": stage.String()})
	if err != nil {
		return err
	}

	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = append(os.Environ(), "DEVICEFLOW_PHONES="+file, "ADB_SERVER_SOCKET=tcp:"+lab.Server.Address)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
