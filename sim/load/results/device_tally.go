package results

import (
	"cmp"
	"slices"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
)

// These limits bound a deviceTally's memory, and the size of its JSON.
const (
	maxDeviceFlows = 8
	maxDevices     = 1000 // of a flow
	maxRounds      = 100  // of a flow
)

// A deviceTally sums up entries by flow, device and round, in any order and in bounded memory.
type deviceTally struct {
	flows *lowestMap[string, flowTally]
	// recorded is set if some line has the field `device`.
	recorded bool
	// named and unnamed count the messages that name a device, and those that do not.
	named, unnamed int
}

// A flowTally sums up the messages of one flow that name a device.
type flowTally struct {
	messages int
	devices  *lowestMap[string, deviceRow]
	rounds   *lowestMap[int, struct{}]
}

// A deviceRow has a cell for each of a device's lowest rounds. These include every round of the device
// that is among its flow's lowest.
type deviceRow = lowestMap[int, cell]

// A cell sums up a device's messages in one round. It has an Outcome for each fate that they met.
type cell []Outcome

func newDeviceTally() *deviceTally {
	return &deviceTally{flows: newLowestMap(maxDeviceFlows, compareNatural, newFlowTally)}
}

func newFlowTally() *flowTally {
	return &flowTally{
		devices: newLowestMap(maxDevices, compareNatural, newByRound[cell]),
		rounds:  newByRound[struct{}](),
	}
}

func newByRound[V any]() *lowestMap[int, V] {
	return newLowestMap(maxRounds, cmp.Compare[int], func() *V { return new(V) })
}

func (t *deviceTally) add(e *journal.Entry) {
	if !e.EndsVisit() {
		return
	}
	t.recorded = t.recorded || e.HasDeviceField
	if e.Device == "" {
		t.unnamed++
		return
	}
	t.named++
	flow := t.flows.get(keptName(e.Flow))
	if flow == nil {
		return
	}
	flow.messages++
	row, round := flow.devices.get(keptName(e.Device)), flow.rounds.get(e.Round)
	if row != nil && round != nil {
		row.get(e.Round).add(e)
	}
}

func (c *cell) add(e *journal.Entry) {
	fate := knownFate(e.Fate)
	delay := milliseconds(max(e.Sent.Sub(e.Received), 0)) // the clocks of replicas may differ
	i := slices.IndexFunc(*c, func(o Outcome) bool { return o.Fate == fate })
	if i < 0 {
		i = len(*c)
		*c = append(*c, Outcome{Round: e.Round, Fate: fate, MinDelay: delay})
	}
	o := &(*c)[i]
	o.Messages++
	o.Delay += (delay - o.Delay) / float64(o.Messages)
	o.MinDelay, o.MaxDelay = min(o.MinDelay, delay), max(o.MaxDelay, delay)
}

// knownFate returns the constant that spells a fate, or "other". So a cell has few outcomes, and keeps no line in memory.
func knownFate(name string) string {
	for fate := dispatcher.Delivered; fate <= dispatcher.Abandoned; fate++ {
		if fate.String() == name {
			return fate.String()
		}
	}
	return otherKind
}
