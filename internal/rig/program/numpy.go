package program

import (
	"os"
	"os/exec"
	"sync"
	"testing"
)

// Debian's NumPy is for Debian's Python, which need not be the first on the PATH.
var numPyPython = sync.OnceValue(func() string {
	for _, candidate := range []string{"/usr/bin/python3", "python3"} {
		if cmd := exec.Command(candidate, "-c", "import numpy"); cmd.Run() == nil { //nolint:noctx // No one test owns the answer.
			return cmd.Path
		}
	}
	return ""
})

// NumPy returns the path of a Python that has NumPy. If there is none, the test is skipped, or fails under CI=true.
func NumPy(t testing.TB) string {
	t.Helper()
	const reason = "this test needs python3 with NumPy; .ci/run shows how to install it"
	switch {
	case numPyPython() != "":
	case os.Getenv("CI") == "true":
		t.Fatal(reason)
	default:
		t.Skip(reason)
	}
	return numPyPython()
}
