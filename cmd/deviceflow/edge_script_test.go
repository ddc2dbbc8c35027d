package main_test

import (
	"path/filepath"
	"testing"
)

func TestEdgeCommand(t *testing.T) {
	t.Parallel()
	root, _ := filepath.Abs("../..")
	scripts(t, "edge/*.txtar", "EXAMPLES="+root+"/examples/edge", "CAMPUS="+root+"/sim/edge/edgecloudsim/testdata")
}
