package main_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestARunThatLosesItsTerminalOrPipeLeavesNoFiles(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "task.yaml")
	const long = "{rounds: 10000, operators: [{use: payload, with: {compute: 20ms}}], fleet: [{grade: d, devices: 1}]}"
	if err := os.WriteFile(file, []byte(long), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, lost := range []string{"terminal", "pipe"} {
		scratch := t.TempDir()
		// env undoes a nohup that the tests themselves may run under.
		run := exec.CommandContext(t.Context(), "env", "--default-signal=HUP", "TMPDIR="+scratch, rig.Binary(t), "run", file)
		out := expect.Must(run.StdoutPipe())
		if err := run.Start(); err != nil {
			t.Fatal(err)
		}
		expect.Must(bufio.NewReader(out).ReadString('\n'))
		if lost == "pipe" {
			_ = out.Close()
		} else {
			_ = run.Process.Signal(syscall.SIGHUP)
		}
		err := run.Wait()
		if left := expect.Must(os.ReadDir(scratch)); len(left) > 0 || run.ProcessState.ExitCode() != 1 {
			t.Errorf("without its %s, the run ended with %v, and left %v", lost, err, left)
		}
	}
}
