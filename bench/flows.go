//go:build linux

package main

import (
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/strategy"
)

// Every flow of the benchmark takes the path that is its id.
func pathOf(id string) string { return "/" + id }

// forwarding returns a flow that sends each message on at once.
func forwarding(id string, reply flow.Reply) flow.Flow {
	return flow.Flow{ID: id, Match: sorter.Match{Path: pathOf(id)}, Reply: reply, Strategy: strategy.Spec{Batches: []int{1}}}
}

// shelving returns a flow that keeps all it accepts until its round is closed through the API.
func shelving(id string) flow.Flow {
	f := forwarding(id, flow.Ack)
	f.Round = strategy.Round{Manual: true}
	f.Strategy = strategy.Spec{Points: []strategy.Point{{At: strategy.After(0), Send: "100%"}}}
	return f
}
