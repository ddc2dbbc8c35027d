// Package podmanrig runs a real container engine for tests, inside a [fence], where no image can be pulled.
package podmanrig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/fence"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// Programs lists what must be installed.
var Programs = []string{"podman", "runc", "busybox", "iptables", "ldd", "/usr/lib/podman/netavark", "/usr/lib/podman/aardvark-dns"}

// These settings suit a machine without systemd. The runtime is runc, since crun refuses a mix of cgroup versions.
// Podman's own limits on files and processes may be above the machine's hard limits.
const (
	containersConf = `
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[network]
network_backend = "netavark"
network_config_dir = "%[1]s/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "%[1]s/tmp"
`
	storageConf = `
[storage]
driver = "overlay"
graphroot = "%[1]s/storage"
runroot = "%[1]s/run"
`
)

// An Engine is Podman with a store of its own, serving Docker's API.
type Engine struct {
	t   *testing.T
	env []string
}

// Start starts an engine that lasts as long as the test, which must run as root inside the fence.
func Start(t *testing.T) *Engine {
	t.Helper()
	if err := fence.Check(); err != nil {
		t.Fatal("will not start Podman:", err)
	}
	dir := os.Getenv("TMPDIR")
	socket := filepath.Join(dir, "podman.sock")
	e := &Engine{t: t, env: append(os.Environ(), "DOCKER_HOST=unix://"+socket, "DOCKER_CONFIG="+dir)}
	for variable, text := range map[string]string{"CONTAINERS_CONF": containersConf, "CONTAINERS_STORAGE_CONF": storageConf} {
		file := filepath.Join(dir, variable)
		expect.Must(0, os.WriteFile(file, fmt.Appendf(nil, text, dir), 0o600))
		e.env = append(e.env, variable+"="+file)
	}
	e.Run("mount", "-t", "tmpfs", "tmpfs", "/run") // Podman keeps namespaces and locks there, whatever its settings.
	program.Start(t, e.Command("podman", "system", "service", "--time=0", "unix://"+socket))
	rig.Eventually(t, func() error {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return err
		}
		return conn.Close()
	})

	var checker sync.WaitGroup
	checker.Go(e.runHealthChecks)
	t.Cleanup(func() {
		checker.Wait()
		e.Run("podman", "rm", "--all", "--force", "--time=0") // The fence ends processes, but would leave their cgroups.
	})
	return e
}

// runHealthChecks does until the test ends what Podman leaves to systemd's timers.
func (e *Engine) runHealthChecks() {
	for e.t.Context().Err() == nil {
		// A container may go at any moment, so errors mean nothing here. Its health shows the result of a check.
		ids, _ := e.Command("podman", "ps", "--quiet", "--filter=health=starting", "--filter=health=unhealthy").Output()
		for id := range strings.FieldsSeq(string(ids)) {
			_ = e.Command("podman", "healthcheck", "run", id).Run()
		}
		time.Sleep(2 * time.Second)
	}
}

// Command returns a command, such as podman or docker-compose, that uses this engine.
func (e *Engine) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = e.env
	return cmd
}

// Run runs such a command and returns its standard output. The test fails if the command does.
func (e *Engine) Run(name string, args ...string) string {
	e.t.Helper()
	return Output(e.t, e.Command(name, args...))
}

// Output runs cmd and returns its standard output. The test fails if the command does.
func Output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}
