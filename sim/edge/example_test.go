package edge_test

import (
	"context"
	"fmt"
	"log"

	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// nearby keeps a task at the edge unless it would miss its deadline there.
type nearby struct{}

func (nearby) Node(task *offload.Task, nodes offload.Nodes) (offload.Tier, error) {
	if offer := nodes.At(offload.Edge); offer.Fits && offer.Delay < task.Deadline {
		return offload.Edge, nil
	}
	return offload.Cloud, nil
}

func (nearby) VM(_ *offload.Task, vms offload.VMs) (int, error) { return vms.WorstFit(), nil }

func (nearby) Learn(*offload.Task, *offload.Outcome) error { return nil }

func Example() {
	scenario, err := edge.Load("../../examples/edge/offloading.yaml")
	if err != nil {
		log.Fatal(err)
	}
	scenario.Offload.Policies = []offload.PolicySpec{
		{Name: "local"},
		{Name: "nearby", New: func(offload.Setting) offload.Policy { return nearby{} }},
	}
	all, err := scenario.Run(context.Background(), edge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range all.Results {
		fmt.Printf("%s fails %.0f%%\n", r.Policy, r.Get("failed_percent").Mean)
	}
	// Output:
	// local fails 16%
	// nearby fails 1%
}
