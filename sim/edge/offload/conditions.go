package offload

import (
	"errors"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A condition sends a task to a tier whenever its expression holds, whether or not the tier has room.
type condition struct {
	tier Tier
	test *formula.Expression
}

// conditionVariables are what a condition may use.
var conditionVariables = []struct {
	name  string
	value func(*world, *task) float64
}{
	{"device_load", loadOf(Device)},
	{"edge_load", loadOf(Edge)},
	{"cloud_load", loadOf(Cloud)},
	{"device_fits", fitsIn(Device)},
	{"edge_fits", fitsIn(Edge)},
	{"cloud_fits", fitsIn(Cloud)},
	{"wan_mbps", func(w *world, t *task) float64 { return float64(w.wanSpeed(&w.siteStates[t.Site]) / engine.Mbit) }},
	{"length", func(_ *world, t *task) float64 { return t.Length }},
	{"upload", func(_ *world, t *task) float64 { return t.Upload }},
	{"download", func(_ *world, t *task) float64 { return t.Download }},
	{"deadline", func(_ *world, t *task) float64 { return t.Deadline }},
	{"time", func(_ *world, t *task) float64 { return t.Time }},
	{"chance", func(w *world, _ *task) float64 { return w.scoring.Float64() }},
}

// loadOf returns the variable for the load of a tier. A tier that the task cannot use counts as full.
func loadOf(tier Tier) func(*world, *task) float64 {
	return func(w *world, t *task) float64 {
		if p := w.poolFor(t, tier); p != nil {
			return p.load()
		}
		return 1
	}
}

func fitsIn(tier Tier) func(*world, *task) float64 {
	return func(w *world, t *task) float64 { return boolToFloat(Nodes{w, t}.At(tier).Fits) }
}

// compileConditions returns a policy's conditions, in the order in which they are tested.
func (s *system) compileConditions(p PolicySpec) (all []condition, err error) {
	switch {
	case p.LocalIf != "" && s.device == nil:
		return nil, strict.At("local_if", errNoDevice)
	case p.CloudIf != "" && s.cloudVMs == 0:
		return nil, strict.At("cloud_if", errors.New("the scenario has no cloud"))
	}
	var names []string
	for _, v := range conditionVariables {
		names = append(names, v.name)
	}
	for _, c := range []struct {
		key, text string
		tier      Tier
	}{{"local_if", p.LocalIf, Device}, {"cloud_if", p.CloudIf, Cloud}} {
		if c.text == "" {
			continue
		}
		test, err := formula.CompileWith(c.text, engine.MaxExpression, names...)
		if err != nil {
			return nil, strict.At(c.key, err)
		}
		all = append(all, condition{c.tier, test})
	}
	return all, nil
}

// firstHolding returns the tier of the first condition that holds. It passes over a tier that the architecture lacks.
func firstHolding(conditions []condition, n Nodes) (Tier, bool) {
	values := n.w.conditionValues
	for _, c := range conditions {
		if n.w.tiers[c.tier].vms == 0 {
			continue
		}
		for _, i := range c.test.Used() {
			values[i] = conditionVariables[i].value(n.w, n.t)
		}
		if x := c.test.Eval(values); x > 0 || x < 0 { // NaN does not hold.
			return c.tier, true
		}
	}
	return Nowhere, false
}
