// Package program runs the real programs that some tests need.
package program

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

// Need returns the path of a program. If it is absent, the test is skipped, or fails under CI=true.
func Need(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	const reason = "this test needs %s on the PATH; .ci/run shows how to install it"
	if os.Getenv("CI") == "true" {
		t.Fatalf(reason, name)
	}
	t.Skipf(reason, name)
	return ""
}

// A Process is a program that runs until its test ends, or until it is killed.
type Process struct {
	*os.Process
	// Kill ends it with SIGKILL, and waits until it has gone.
	Kill func()
}

// Start runs cmd. If the test fails, it shows what the program printed.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &Process{Process: cmd.Process, Kill: sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // it may have ended already
		_ = cmd.Wait()
	})}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			text, _ := os.ReadFile(output.Name())
			t.Logf("%s printed:\n%s", cmd, text[max(0, len(text)-2000):])
		}
	})
	return p
}

var ports struct {
	sync.Mutex
	last int
}

// FreePort returns a loopback port for a program that cannot choose its own. It is below the range
// that the kernel hands out, so no connection takes it in the meantime, and in a part of that space
// that depends on the process, so tests of other packages look elsewhere.
func FreePort(t testing.TB) string {
	t.Helper()
	const first, count = 10_000, 22_000
	ports.Lock()
	defer ports.Unlock()
	for range count {
		ports.last++
		port := strconv.Itoa(first + (os.Getpid()*211+ports.last)%count)
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && l.Close() == nil {
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}

// Slow skips a test that takes many seconds, unless CI=true. That keeps `go test ./...` within two minutes.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv("CI") != "true" {
		t.Skip("this test is slow; set CI=true to run it")
	}
}
