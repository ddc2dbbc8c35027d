package edge_test

import (
	"math"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/sim/edge"
)

const examples = "../../examples/edge/"

func example(t testing.TB, name string) *edge.Scenario {
	t.Helper()
	s, err := edge.Load(examples + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// parse reads a scenario that may be indented with tabs, as if it lay among the examples.
func parse(t *testing.T, text string) *edge.Scenario {
	t.Helper()
	s, err := edge.Parse(examples+"test.yaml", []byte(strings.ReplaceAll(text, "\t", "  ")))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func run(t *testing.T, s *edge.Scenario, o edge.Overrides) []edge.Result {
	t.Helper()
	if err := s.Override(o); err != nil {
		t.Fatal(err)
	}
	all, err := s.Run(t.Context(), edge.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return all.Results
}

// near requires a figure to be within a share of what is wanted.
func near(t *testing.T, r edge.Result, path string, want, share float64) {
	t.Helper()
	if got := r.Get(path).Mean; !(math.Abs(got-want) <= share*want) {
		t.Errorf("%s, %s, %d devices: %s is %g, want %g within %g%%", r.Scenario, r.Policy, r.Devices, path, got, want, 100*share)
	}
}
