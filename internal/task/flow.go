package task

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/strategy"
)

// compileFlow returns the task's flow, which lacks only its upstream, and the flow's strategy.
func (t *Task) compileFlow() (flow.Flow, *strategy.Strategy, error) {
	f := flow.Flow{
		ID: t.ID, Seed: &t.Seed, Strategy: t.Strategy, MaxRate: t.MaxRate,
		Match: sorter.Match{Path: aggregator.UpdatePath}, Device: sorter.Field{Header: fleet.DeviceHeader},
		Reply: flow.Ack, Round: strategy.Round{Manual: true},
		// A round must fit on the shelf whole, so only the disk bounds it.
		Limits: flow.Quotas{Connections: 128, Repeats: 1 << 16, ShelvedBytes: 1 << 60},
	}
	if reflect.ValueOf(f.Strategy).IsZero() {
		f.Strategy.Batches = []int{1}
	}
	var err error
	if f.Strategy, err = flow.ReadFiles(f.Strategy, t.Dir); err != nil {
		return f, nil, strict.At("strategy", err)
	}
	s, _, err := flow.Config{Flows: []flow.Flow{f}}.Strategy(0)
	if e, ok := errors.AsType[*strict.Error](err); ok {
		// A task has the flow's keys at its top.
		err = strict.At(strings.TrimPrefix(e.Path, "flows[0]."), e.Err)
	}
	return f, s, err
}

// dropsByPlace reports whether a message's place in its round, and not its key alone, can decide that it is lost.
func dropsByPlace(s strategy.Spec) bool {
	several := len(s.Points)+len(s.Curves) > 1
	return cmp.Or(s.Leftover, strategy.LeftoverSend) != strategy.LeftoverSend ||
		slices.ContainsFunc(s.Points, func(p strategy.Point) bool { return p.Discard != "" || several && p.Dropout != nil }) ||
		slices.ContainsFunc(s.Curves, func(c strategy.Curve) bool { return c.Discard != "" || several && c.Dropout != nil })
}
