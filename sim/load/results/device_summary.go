package results

import (
	"cmp"
	"math"
	"slices"

	"github.com/simdc/deviceflow/dispatcher/journal"
)

// ByDevice is what became of each device's messages in each round. It counts each message once: in an Outcome,
// in a LeftOut, or in Unnamed.
type ByDevice struct {
	Flows   []FlowDevices `json:"flows"`
	LeftOut int           `json:"left_out"` // messages of flows beyond the limit
	Unnamed int           `json:"unnamed"`  // messages that name no device
}

// FlowDevices has the first devices of a flow, in natural order, over its first rounds.
type FlowDevices struct {
	Flow        string   `json:"flow"`
	Rounds      []int    `json:"rounds"`
	Devices     []Device `json:"devices"`
	MoreRounds  bool     `json:"more_rounds"`
	MoreDevices bool     `json:"more_devices"`
	// LeftOut counts the messages of the rounds and devices beyond the limits.
	LeftOut int `json:"left_out"`

	// messages counts the flow's messages that name a device, whether they are left out or not.
	messages int
}

// A Device is one row of a flow's table.
type Device struct {
	// Name is as [journal.DeviceText] gives it.
	Name string `json:"device"`
	// Label stands for the device in tables. It differs from Name if that is long.
	Label string `json:"label"`
	// Outcomes are in order of round, and then of fate.
	Outcomes []Outcome `json:"rounds"`
}

// An Outcome sums up the messages of one device and round that met one fate. A delay is in milliseconds, from when a
// message was received to when it was last sent, or was dropped or abandoned.
type Outcome struct {
	Round    int     `json:"round"`
	Fate     string  `json:"fate"`
	Messages int     `json:"messages"`
	Delay    float64 `json:"delay_ms"` // the mean
	MinDelay float64 `json:"min_delay_ms"`
	MaxDelay float64 `json:"max_delay_ms"`
}

// summary returns nil for a journal that was written without devices.
func (t *deviceTally) summary() *ByDevice {
	if !t.recorded {
		return nil
	}
	s := &ByDevice{Flows: []FlowDevices{}, LeftOut: t.named, Unnamed: t.unnamed}
	for _, id := range t.flows.keys {
		flow := t.flows.values[id]
		s.Flows = append(s.Flows, flow.summary(id))
		s.LeftOut -= flow.messages
	}
	return s
}

func (t *flowTally) summary(id string) FlowDevices {
	f := FlowDevices{
		Flow: id, Rounds: t.rounds.keys, MoreRounds: t.rounds.truncated, MoreDevices: t.devices.truncated,
		LeftOut: t.messages, messages: t.messages,
	}
	for _, name := range t.devices.keys {
		outcomes := outcomesIn(t.devices.values[name], f.Rounds)
		for _, o := range outcomes {
			f.LeftOut -= o.Messages
		}
		f.Devices = append(f.Devices, Device{Name: journal.DeviceText(name), Outcomes: outcomes})
	}
	assignLabels(f.Devices)
	return f
}

// outcomesIn returns a device's outcomes in the given rounds, in order.
func outcomesIn(row *deviceRow, rounds []int) []Outcome {
	outcomes := []Outcome{}
	for _, round := range rounds {
		if c := row.values[round]; c != nil {
			outcomes = append(outcomes, *c...)
		}
	}
	for i := range outcomes {
		outcomes[i].Delay = math.Round(outcomes[i].Delay*1000) / 1000 // to the microsecond, like the others
	}
	slices.SortFunc(outcomes, func(a, b Outcome) int {
		return cmp.Or(cmp.Compare(a.Round, b.Round), cmp.Compare(a.Fate, b.Fate))
	})
	return outcomes
}
