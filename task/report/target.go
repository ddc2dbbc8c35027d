package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// targets returns each target of any run once, as the first run that has it met it.
func (all Results) targets() (targets []runner.Target) {
	for _, r := range all {
		for _, target := range r.Targets {
			if !slices.ContainsFunc(targets, sameGoalAs(target)) {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

func sameGoalAs(a runner.Target) func(runner.Target) bool {
	return func(b runner.Target) bool { return goal(a) == goal(b) }
}

// goal writes what a target asks for, such as "accuracy ≥ 0.8".
func goal(t runner.Target) string {
	if t.AtMost {
		return fmt.Sprintf("%s ≤ %v", t.Metric, t.Value)
	}
	return fmt.Sprintf("%s ≥ %v", t.Metric, t.Value)
}

// metricNames lists the metrics that a target may name.
func (all Results) metricNames() (names []string) {
	for _, r := range all {
		for _, round := range r.Rounds {
			for _, name := range round.Names() {
				if !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

func (all Results) hasMetric(name string) bool { return slices.Contains(all.metricNames(), name) }

func (all Results) describeTarget(t runner.Target) string {
	switch names := all.metricNames(); {
	case t.Reached:
		return fmt.Sprintf("The target, %s, was reached in round %s, after %.2f s.", goal(t), text.Count(*t.Round), *t.Seconds)
	case len(names) == 0:
		return fmt.Sprintf("The target, %s, cannot be judged, since no model was scored.", goal(t))
	case !slices.Contains(names, t.Metric):
		return fmt.Sprintf("The target, %s, names no metric of the model, which has %s.", goal(t), strings.Join(names, ", "))
	default:
		return fmt.Sprintf("The target, %s, was not reached.", goal(t))
	}
}

// targetColumns show the seconds and the rounds that a variant took to reach a target.
func targetColumns(target runner.Target) []column {
	taken := func(decimals int, of func(runner.Target) float64) func(Results) string {
		return func(runs Results) string {
			find := func(r *runner.Result) int { return slices.IndexFunc(r.Targets, sameGoalAs(target)) }
			if find(runs[0]) < 0 {
				return "-"
			}
			reached := slices.DeleteFunc(slices.Clone(runs), func(r *runner.Result) bool { return !r.Targets[find(r)].Reached })
			if len(reached) == 0 {
				return "not reached"
			}
			cell := reached.meanText(decimals, func(r *runner.Result) float64 { return of(r.Targets[find(r)]) })
			if len(reached) < len(runs) {
				cell += fmt.Sprintf(" (%d of %d seeds)", len(reached), len(runs))
			}
			return cell
		}
	}
	return []column{
		{"s to " + goal(target), taken(1, func(t runner.Target) float64 { return *t.Seconds })},
		{"Rounds to it", taken(0, func(t runner.Target) float64 { return float64(*t.Round) })},
	}
}
