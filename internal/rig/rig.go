// Package rig is what tests need to use the proxy from outside: a proxy in the test's own process
// ([Open]) or as the built binary ([Start]), a recording [Upstream], and a [Device] that speaks raw HTTP.
//
// Everything listens on free loopback ports, keeps its files in temporary folders, and ends with
// its test. Helpers that take or hold a testing.TB fail the test, so call them from its goroutine.
package rig

import (
	"strings"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

// Patience bounds every wait.
const Patience = expect.Patience

// These functions of package expect are repeated here, so that a test needs only one import.
var (
	Eventually = expect.Eventually
	Until      = expect.Until
)

// Contains fails the test, and lets it go on, for each part that text lacks.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.4000s", part, text)
		}
	}
}

// A Log gathers text. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// logOfTest returns a log that is shown if the test fails.
func logOfTest(t testing.TB) *Log {
	l := &Log{}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the proxy's log:\n%.8000s", l)
		}
	})
	return l
}
