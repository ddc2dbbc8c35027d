package main_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/simdc/deviceflow/internal/rig"
)

// openTerminal returns the path of a new pseudo-terminal, and what is written to it.
func openTerminal(t *testing.T) (string, *rig.Log) {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("this test needs a pseudo-terminal:", err)
	}
	t.Cleanup(func() { _ = master.Close() })
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	screen := new(rig.Log)
	go func() { _, _ = io.Copy(screen, master) }() // It ends with the process that has the terminal.
	return fmt.Sprint("/dev/pts/", number), screen
}

func TestServePrintsALinkOnlyToATerminalThatNoLogKeeps(t *testing.T) {
	t.Parallel()
	const container = "unshare --user --map-root-user --pid --kill-child --mount-proc"
	for name, c := range map[string]struct {
		script string // runs "$@", with all its output on the terminal unless it says otherwise
		link   bool
	}{
		"terminal":            {`exec "$@"`, true},
		"JSON log":            {`exec "$@" --log-json`, false},
		"CI":                  {`CI=true exec "$@"`, false},
		"file":                {`exec "$@" >out 2>&1`, false},
		"only JSON in a file": {`exec "$@" >out`, true},
		"container":           {`exec ` + container + ` "$@"`, false},
		"script in container": {`exec ` + container + ` sh -c '("$@"; true); true' sh "$@"`, false},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(c.script, container) && exec.Command("sh", "-c", container+" true").Run() != nil {
				t.Skip("this test needs unshare and user namespaces")
			}
			terminal, screen := openTerminal(t)
			p := rig.Launch(t, rig.Command{
				Args: []string{"--tasks"}, Env: []string{"CI="},
				Wrap: []string{"sh", "-c", "exec >" + terminal + " 2>&1; " + c.script, "sh"},
			})
			var file []byte
			rig.Until(t, "it has printed its addresses", func() bool {
				file, _ = os.ReadFile(p.Command.Dir + "/out")
				all := screen.String() + string(file)
				return strings.Contains(all, `"admin":`) && strings.Contains(all, "deviceflow web --admin 127.0.0.1:")
			})
			if c.link {
				rig.Until(t, "the link is shown", func() bool { return strings.Contains(screen.String(), "#pass=") })
			}
			if strings.Contains(string(file), "pass=") || !c.link && strings.Contains(screen.String(), "pass=") {
				t.Errorf("the terminal has %q, and the file %q", screen, file)
			}
		})
	}
}
