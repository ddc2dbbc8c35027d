package fog

import (
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// markLoops checks that tuples can follow each loop, marks its first and last edges, and sets a.between.
func (a *application) markLoops() error {
	var names engine.Names
	return engine.CheckEach("loops", a.loops, func(l Loop) error {
		number := len(names.List)
		if err := names.Declare(l.Name); err != nil {
			return strict.At("name", err)
		}
		if len(l.Path) < 2 {
			return strict.Errorf("path", "give at least two stops")
		}
		var between []int
		var reached []*edge // the edges of the step before
		for step := 1; step < len(l.Path); step++ {
			from, to := l.Path[step-1], l.Path[step]
			reached = a.follow(reached, from, to)
			if reached == nil {
				return strict.Errorf("path", "no tuple goes from %.60q to %.60q at step %d of this path", from, to, step)
			}
			if step > 1 {
				between = append(between, reached[0].from)
			}
			for _, e := range reached {
				if step == 1 {
					e.starts = append(e.starts, number)
				}
				if step == len(l.Path)-1 {
					e.ends = append(e.ends, number)
				}
			}
		}
		a.between = append(a.between, between)
		return nil
	})
}

// follow returns the edges between two stops that are effects of the given causes.
// With no causes, it returns all the edges between the stops.
func (a *application) follow(causes []*edge, from, to string) (found []*edge) {
	for _, e := range a.order {
		caused := causes == nil || slices.ContainsFunc(causes, func(cause *edge) bool { return slices.Contains(cause.effects, e) })
		if caused && engine.SameName(e.From, from) && engine.SameName(e.To, to) {
			found = append(found, e)
		}
	}
	return found
}
