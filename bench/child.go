//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	anyLoopbackPort = "127.0.0.1:0"
	pollEvery       = 5 * time.Millisecond
	awaitTimeout    = 2 * time.Minute // for a start or a drain
)

// command returns a command that cannot outlive ctx or this process. It leads its own group, so
// Ctrl-C reaches it only through ctx, and its own children end with it.
func command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// pinned is command for a tool on one core. taskset becomes the tool, so the pid is the tool's.
func (l *lab) pinned(ctx context.Context, core int, t *tool, args ...string) *exec.Cmd {
	cores := strconv.Itoa(core)
	if l.bothCores {
		cores = fmt.Sprintf("%d,%d", l.loadCore, l.proxyCore)
	}
	return command(ctx, l.paths[taskset], append([]string{"--cpu-list", cores, l.paths[t]}, args...)...)
}

// A usage is what a whole process took, from its start to its end: seconds of real time and of CPU,
// and bytes of peak memory.
type usage struct{ seconds, cpu, memory float64 }

// runToEnd returns a command's output and what it used.
func runToEnd(cmd *exec.Cmd) ([]byte, usage, error) {
	// Linux starts a child's peak memory at its parent's, so this process sheds what it can and forgets its peak.
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		return nil, usage{}, err
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	began := time.Now()
	out, err := cmd.Output()
	if err != nil {
		return nil, usage{}, fmt.Errorf("%.200v: %w\n%s%s", cmd, err, out, &stderr)
	}
	state := cmd.ProcessState
	return out, usage{
		seconds: time.Since(began).Seconds(),
		cpu:     (state.UserTime() + state.SystemTime()).Seconds(),
		memory:  1024 * float64(state.SysUsage().(*syscall.Rusage).Maxrss),
	}, nil
}

// A child is a running server.
type child struct {
	process
	name    string
	dir     string // its working folder, which holds its stdout and stderr
	address string // where it takes requests
	cancel  context.CancelFunc
	exited  chan struct{}
}

// spawn starts a tool in dir, which the child then owns.
func (l *lab) spawn(ctx context.Context, core int, t *tool, dir string, args ...string) (*child, error) {
	stdout, err := os.Create(filepath.Join(dir, "stdout"))
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(dir, "stderr"))
	if err != nil {
		return nil, err
	}
	defer stderr.Close()

	ctx, cancel := context.WithCancel(ctx)
	cmd := l.pinned(ctx, core, t, args...)
	cmd.Dir = dir
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.Env = append(os.Environ(), "LOG_LEVEL=fatal") // Toxiproxy has no flag for it
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, fmt.Errorf("start %s: %w", t.name, err)
	}
	c := &child{process: process(cmd.Process.Pid), name: t.name, dir: dir, cancel: cancel, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // await reports an early exit
		close(c.exited)
	}()
	return c, nil
}

// kill sends SIGKILL, and waits.
func (c *child) kill() {
	c.cancel()
	<-c.exited
}

// close kills the child and removes its folder.
func (c *child) close() {
	c.kill()
	discard(c.dir)
}

// await polls until check passes. It gives up if the child exits or awaitTimeout passes.
func (c *child) await(ctx context.Context, check func() error) error {
	timeout := time.After(awaitTimeout)
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return ctx.Err()
		case <-c.exited:
			return c.exitError()
		case <-timeout:
			return fmt.Errorf("%s, after %v: %w\n%s", c.name, awaitTimeout, err, c.stderrTail())
		}
	}
}

func (c *child) exitError() error { return fmt.Errorf("%s exited\n%s", c.name, c.stderrTail()) }

func (c *child) stderrTail() []byte {
	text, _ := os.ReadFile(filepath.Join(c.dir, "stderr"))
	return text[max(0, len(text)-2000):]
}

// freeAddress is for servers that cannot say which port they were given.
func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
