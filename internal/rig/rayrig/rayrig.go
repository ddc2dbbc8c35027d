// Package rayrig runs a real Ray cluster for tests and benchmarks, on Linux, cut off from every network.
//
// Ray listens on all interfaces, runs whatever it is sent, and calls out even with its usage
// statistics off. So the cluster and its user live inside a [fence].
package rayrig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/fence"
)

// Address is the cluster's Jobs API. Inside the fence every port is free.
const Address = "http://127.0.0.1:8265"

// Programs lists what must be on the PATH.
var Programs = append([]string{"ray"}, fence.Programs...)

// Enter moves a top-level test inside the fence. Outside, it runs the test there and returns false.
// Inside, it starts a cluster with a node for each number of cores, and returns true.
func Enter(t *testing.T, cores ...int) bool {
	t.Helper()
	if !fence.Enter(t, "ray") {
		return false
	}
	if err := Start(t.Context(), os.Getenv("TMPDIR"), cores...); err != nil {
		t.Fatal(err)
	}
	return true
}

// Start starts a cluster that keeps its files in dir, with a node for each number of cores. Each node
// has 1 GB of memory a core, and claims eight GPUs, which Ray counts but never looks for. The cluster
// lasts as long as the fence, outside which it refuses to start.
func Start(ctx context.Context, dir string, cores ...int) error {
	if err := fence.Check(); err != nil {
		return fmt.Errorf("will not start Ray: %w", err)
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
