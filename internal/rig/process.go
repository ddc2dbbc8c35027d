package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/simdc/deviceflow/server/api"
)

// binaryDir is the temporary folder that Main provides for the built binary.
var binaryDir string

// Main runs the tests of a package that uses [Binary], and then removes what was built.
// Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "deviceflow-rig-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

// build builds the deviceflow command once, and returns its path.
var build = sync.OnceValues(func() (string, error) {
	if binaryDir == "" {
		return "", errors.New("call rig.Main from TestMain")
	}
	path := filepath.Join(binaryDir, "deviceflow")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}
	if HasRaceDetector() {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, "github.com/simdc/deviceflow/cmd/deviceflow")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
})

// HasRaceDetector reports whether the tests were built with -race.
func HasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Binary builds deviceflow once, with the race detector if the tests have it, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatalf("build deviceflow: %v", err)
	}
	return path
}

// Environment returns the variables that keep the binary's files in dir, and out of the user's folders.
// They give adb no address, so that it neither uses the user's server nor starts one.
func Environment(dir string) []string {
	config := filepath.Join(dir, "config")
	return []string{
		"HOME=" + dir, "XDG_CONFIG_HOME=" + config, "AppData=" + config,
		"GORACE=atexit_sleep_ms=0", "ADB_SERVER_SOCKET=none", "DEVICEFLOW_PHONES=",
	}
}

// A Command says how to run `deviceflow serve`. It always listens on free ports.
type Command struct {
	// File is the text of the flow file. If it is empty, Args must describe the proxy.
	File string
	// Args are further flags.
	Args []string
	// Env has further variables, which override the rig's own.
	Env []string
	// Dir is the working folder, which also holds the default shelf. The default is an empty folder.
	Dir string
	// Instead replaces all the arguments, to run another command that prints its addresses as `serve --json` does.
	Instead []string
	// Wrap is a program and its arguments. It must exec the command line that is appended to them.
	Wrap []string
	// Binary is the program to run. The default is the one that [Binary] builds.
	Binary string
	// Retries is how often Start runs the command again if it ends at once, as a supervisor would.
	Retries int
}

// A Process is a run of the built binary. If it outlasts its test, it is killed.
type Process struct {
	Front
	// Command has its Dir filled in, so starting it again restarts the proxy on the same shelf.
	Command Command

	cmd    *exec.Cmd
	stdout Log
	ended  chan struct{}
}

// Start runs a command, and waits until the proxy listens.
func Start(t testing.TB, c Command) *Process {
	t.Helper()
	p := Launch(t, c)
	Eventually(t, func() error {
		if p.Ended() {
			if c.Retries <= 0 {
				t.Fatalf("the proxy ended at start: %v", p.cmd.ProcessState)
			}
			t.Logf("starting the proxy again after:\n%.1000s", p.Log)
			c.Retries--
			p = Launch(t, p.Command)
		}
		var addresses struct{ Listen, Admin string }
		err := json.Unmarshal([]byte(p.stdout.String()), &addresses)
		p.Listen, p.Admin = addresses.Listen, addresses.Admin
		return err
	})
	return p
}

// Launch runs a command and returns at once, so the Process has no addresses.
func Launch(t testing.TB, c Command) *Process {
	t.Helper()
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	if c.Binary == "" {
		c.Binary = Binary(t)
	}
	args := slices.Concat(c.Wrap, []string{c.Binary, "serve", "--json", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"}, c.Args)
	if c.Instead != nil {
		args = slices.Concat(c.Wrap, []string{c.Binary}, c.Instead)
	}
	if c.File != "" {
		file := filepath.Join(t.TempDir(), "flows.yaml")
		if err := os.WriteFile(file, []byte(c.File), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, "-c", file)
	}

	p := &Process{Front: newFront(t), Command: c, cmd: exec.Command(args[0], args[1:]...), ended: make(chan struct{})}
	p.cmd.Dir = c.Dir
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = p.Log
	p.cmd.Env = slices.Concat(os.Environ(), Environment(c.Dir), []string{api.TokenVariable + "=" + Token}, c.Env)
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the result.
		close(p.ended)
	}()
	t.Cleanup(func() {
		p.Kill()
		if _, report, raced := strings.Cut(p.Log.String(), "WARNING: DATA RACE"); raced {
			t.Errorf("the proxy has a data race:%.6000s", report)
		}
	})
	return p
}

// PID returns the id of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends the process a signal.
func (p *Process) Signal(s os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatalf("send %v: %v", s, err)
	}
}

// Kill ends the process with SIGKILL, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // The process may have ended already.
	<-p.ended
}

// Stop sends SIGTERM, and requires the exit status 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.client.CloseIdleConnections()
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("exit status %d after SIGTERM, want 0", status)
	}
}

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end, and returns its exit status, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Fatalf("the proxy is still running after %v", Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}
