package task

import (
	"cmp"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/strategy"
)

// CompileFlow returns the task's flow, which lacks only its upstream, and the flow's strategy.
// Windows of availability in seconds count from began.
func (t *Task) CompileFlow(began time.Time) (flow.Flow, *strategy.Strategy, error) {
	f := flow.Flow{
		ID:       t.ID,
		Seed:     &t.Seed,
		Strategy: t.Strategy,
		MaxRate:  t.MaxRate,
		Match:    sorter.Match{Path: aggregator.UpdatePath},
		Device:   sorter.Field{Header: fleet.DeviceHeader},
		Key:      sorter.Field{Header: fleet.MessageHeader},
		Reply:    flow.Ack,
		Order:    flow.Unordered,
		Round:    strategy.Round{Manual: true},
		Limits: flow.Quotas{
			Connections:  cmp.Or(t.Cloud.Connections, DefaultConnections),
			Repeats:      1 << 16,
			ShelvedBytes: 1 << 60, // A round must fit on the shelf whole, so only the disk bounds it.
		},
	}
	if reflect.ValueOf(f.Strategy).IsZero() {
		f.Strategy.Batches = []int{1} // Without a strategy, each message leaves as it comes.
	}
	var err error
	if f.Strategy, err = flow.ReadFiles(f.Strategy, t.Dir); err != nil {
		return f, nil, strict.At("strategy", err)
	}
	if f.Strategy.Availability != nil {
		f.Strategy.Availability.BareIDs = true // ReadFiles has made a copy.
		f.Strategy.Availability.Origin = began
	}
	s, _, err := flow.Config{Flows: []flow.Flow{f}}.Strategy(0)
	if e, ok := errors.AsType[*strict.Error](err); ok {
		// A task file has the flow's keys at its top level.
		err = strict.At(strings.TrimPrefix(e.Path, "flows[0]."), e.Err)
	}
	return f, s, err
}

// CheckAvailability refuses a table of availability that names none of the fleet's devices, since it would have no effect.
func (d *Data) CheckAvailability(s *strategy.Strategy) error {
	listed := s.Devices()
	if len(listed) == 0 {
		return nil
	}
	for _, g := range d.Grades {
		for i := range g.Devices {
			id := g.DeviceID(g.First + i)
			if s.Lists([]byte(fleet.EscapeDeviceID(id)), d.Profiles.Of(id).Row) {
				return nil
			}
		}
	}
	first := d.Grades[0]
	return strict.Errorf("strategy.availability",
		"it names none of the task's devices: it begins with %.70q, and they have ids such as %.70q",
		listed[0], first.Data.Name(first.First))
}
