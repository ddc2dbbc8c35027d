//go:build unix

package main

import (
	"testing"

	"github.com/simdc/deviceflow/sim/edge"
)

func TestEdgeScenariosInTheManualLoad(t *testing.T) {
	eachBlock(t, "yaml edge", func(t *testing.T, block string) {
		if _, err := edge.Parse("block", []byte(block)); err != nil {
			t.Fatal(err)
		}
	})
}
