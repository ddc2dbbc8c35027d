// Package fence runs a test or a benchmark again in Linux namespaces of its own. There the network has only loopback,
// every port is free, and when the program ends, the kernel ends all that it started.
package fence

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/program"
)

const insideVariable = "DEVICEFLOW_FENCE"

// Programs lists what must be on the PATH.
var Programs = []string{"unshare", "ip"}

// Command returns a command that runs this program again inside the fence.
func Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	// The shell stays, as the namespace's first process, to collect the orphans.
	const script = `ip link set lo up && "$@"; exit $?`
	unshare := []string{"--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, "sh", self}
	if os.Geteuid() != 0 {
		unshare = append([]string{"--map-root-user"}, unshare...)
	}
	cmd := exec.CommandContext(ctx, "unshare", append(unshare, args...)...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	return cmd, err
}

// Inside reports whether [Command] started this process.
func Inside() bool { return os.Getenv(insideVariable) != "" }

// Check returns an error unless this process is inside the fence, with no network but loopback.
func Check() error {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("this process can reach the network through %s", i.Name)
		}
	}
	if !Inside() {
		return errors.New("this process is outside the fence")
	}
	return err
}

// Enter moves a top-level test, which needs the given programs, inside the fence. Outside, it runs the test there and
// returns false. Inside, it returns true, and TMPDIR is a folder with a short path that is removed afterwards.
func Enter(t *testing.T, programs ...string) bool {
	t.Helper()
	if Inside() {
		return true
	}
	for _, name := range append(programs, Programs...) {
		program.Need(t, name)
	}
	dir, err := os.MkdirTemp("", "fence") //nolint:usetesting // the paths of sockets must be short
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	cmd, err := Command(t.Context(), "-test.v", "-test.timeout=20m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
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
