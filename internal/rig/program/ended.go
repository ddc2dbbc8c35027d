package program

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

// Running reports whether any of the processes is. One that only waits to be reaped is not.
func Running(t testing.TB, pids ...string) bool {
	t.Helper()
	states, _ := exec.Command(Need(t, "ps"), "-o", "stat=", "-p", strings.Join(pids, ",")).Output() // it fails if there are none
	return slices.ContainsFunc(strings.Fields(string(states)), func(state string) bool { return state[0] != 'Z' })
}

// AwaitEnd fails the test unless all the processes end.
func AwaitEnd(t testing.TB, pids ...string) {
	t.Helper()
	expect.Until(t, "the processes "+strings.Join(pids, ", ")+" end", func() bool { return !Running(t, pids...) })
}
