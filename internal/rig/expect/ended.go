package expect

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Running reports whether any of the processes is running. A process that only waits to be reaped is not.
func Running(t testing.TB, pids ...string) bool {
	t.Helper()
	states, err := exec.Command("ps", "-o", "stat=", "-p", strings.Join(pids, ",")).Output()
	if errors.Is(err, exec.ErrNotFound) { // Any other error means that ps found none of the processes.
		t.Fatal(err)
	}
	return slices.ContainsFunc(strings.Fields(string(states)), func(state string) bool { return state[0] != 'Z' })
}

// Ended fails the test unless all the processes end.
func Ended(t testing.TB, pids ...string) {
	t.Helper()
	Until(t, "the processes "+strings.Join(pids, ", ")+" end", func() bool { return !Running(t, pids...) })
}
