// Package rayrig runs a real Ray cluster for tests and benchmarks, on Linux, cut off from every network.
//
// Ray listens on all interfaces, runs whatever it is sent, and calls out even with its usage
// statistics off. So the cluster and its user live in namespaces of their own: the network has only
// loopback, and when the user's process ends, the kernel ends all of Ray's. This package calls those namespaces the fence.
package rayrig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/program"
)

// Address is the cluster's Jobs API. Inside the fence every port is free.
const Address = "http://127.0.0.1:8265"

const insideVariable = "DEVICEFLOW_RAY_FENCE"

// Programs lists what must be on the PATH.
var Programs = []string{"ray", "unshare", "ip"}

// Fence returns a command that runs this program again inside new namespaces.
func Fence(ctx context.Context, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	// The shell stays, as the namespace's first process, to collect the orphans.
	const script = `ip link set lo up && "$@"; exit $?`
	unshare := []string{"--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, "sh", self}
	cmd := exec.CommandContext(ctx, "unshare", append(unshare, args...)...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	return cmd, err
}

// Inside reports whether [Fence] started this process.
func Inside() bool { return os.Getenv(insideVariable) != "" }

// Enter moves a top-level test inside the fence. Outside, it runs the test there and returns false.
// Inside, it starts a cluster with a node for each number of cores, and returns true.
func Enter(t *testing.T, cores ...int) bool {
	t.Helper()
	if Inside() {
		if err := Start(t.Context(), os.Getenv("TMPDIR"), cores...); err != nil {
			t.Fatal(err)
		}
		return true
	}
	for _, name := range Programs {
		program.Need(t, name)
	}
	dir, err := os.MkdirTemp("", "ray") //nolint:usetesting // the paths of Ray's sockets must be short
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	cmd, err := Fence(t.Context(), "-test.v", "-test.timeout=8m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	if err != nil {
		t.Fatal(err)
	}
	cmd.Env = append(cmd.Env, "TMPDIR="+dir)
	output, err := cmd.CombinedOutput()
	t.Logf("inside the fence:\n%s", output)
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("the test did not pass inside the fence: %v", err)
	}
	return false
}

// Start starts a cluster that keeps its files in dir, with a node for each number of cores. Each node
// has 1 GB of memory a core, and claims eight GPUs, which Ray counts but never looks for. The cluster
// lasts as long as the fence, outside which it refuses to start.
func Start(ctx context.Context, dir string, cores ...int) error {
	if err := checkFence(); err != nil {
		return err
	}
	// Without this file, the dashboard asks the metadata addresses of three clouds where it is.
	if err := os.WriteFile(filepath.Join(dir, "ray_bootstrap_config.yaml"), []byte("{}\n"), 0o600); err != nil {
		return err
	}
	ray, err := exec.LookPath("ray")
	if err == nil {
		ray, err = filepath.EvalSymlinks(ray)
	}
	if err != nil {
		return err
	}
	args := []string{"-c", startNodes}
	for _, n := range cores {
		args = append(args, strconv.Itoa(n))
	}
	return run(exec.CommandContext(ctx, filepath.Join(filepath.Dir(ray), "python"), args...), dir)
}

// startNodes uses Ray's own way to put several nodes on one machine, since `ray start` joins none on 127.0.0.1.
const startNodes = `
import sys
from ray.cluster_utils import Cluster
cluster = Cluster(shutdown_at_exit=False)
for node, cores in enumerate(map(int, sys.argv[1:])):
    cluster.add_node(node_ip_address="127.0.0.1", num_cpus=cores, num_gpus=8, memory=cores * 10**9,
                     object_store_memory=80 * 2**20, include_dashboard=node == 0, dashboard_port=8265,
                     dashboard_agent_listen_port=52365 + node)
`

// checkFence returns an error unless this process is inside the fence, with no network but loopback.
func checkFence() error {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("will not start Ray where it can reach %s", i.Name)
		}
	}
	if !Inside() {
		return errors.New("will not start Ray outside the fence")
	}
	return err
}

// run runs the command that starts Ray, with an environment that keeps Ray's files in dir.
func run(cmd *exec.Cmd, dir string) error {
	output, err := os.CreateTemp(dir, "start") // not a pipe, which the daemons would keep open
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "RAY_TMPDIR=" + dir,
		"RAY_USAGE_STATS_ENABLED=0",
		"RAY_USAGE_STATS_REPORT_URL=nowhere",  // or it reports that statistics are off
		"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0", // or it swaps 127.0.0.1 for the address that routes to a public resolver
	}
	if err := cmd.Run(); err != nil {
		text, _ := os.ReadFile(output.Name())
		return fmt.Errorf("start Ray: %w\n%s", err, text)
	}
	return nil
}
