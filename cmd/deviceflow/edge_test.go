package main_test

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
)

func TestEdgeCommand(t *testing.T) {
	t.Parallel()
	root, _ := filepath.Abs("../..")
	scripts(t, "edge/*.txtar", "EXAMPLES="+root+"/examples/edge", "CAMPUS="+root+"/sim/edge/edgecloudsim/testdata")
}

func TestLoadReplaysTheArrivalsOfASimulation(t *testing.T) {
	t.Parallel()
	scenario, _ := filepath.Abs("../../examples/edge/rush.yaml")
	dir := t.TempDir()
	var simulated struct{ Arrivals int }
	var replayed struct{ Sent, OK int }
	edgeOutput := output(t, dir, "edge", scenario, "--duration", "1500ms", "--arrivals", "arrivals.csv", "--json")
	loadOutput := output(t, dir, "load", rig.NewUpstream(t).URL, "--trace", "arrivals.csv", "--json")
	err := errors.Join(json.Unmarshal([]byte(edgeOutput), &simulated), json.Unmarshal([]byte(loadOutput), &replayed))
	if err != nil || simulated.Arrivals < 10 || replayed.Sent != simulated.Arrivals || replayed.OK != replayed.Sent {
		t.Fatalf("simulated %+v, replayed %+v (error: %v)", simulated, replayed, err)
	}
}
