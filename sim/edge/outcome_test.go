package edge_test

import (
	"math"
	"testing"

	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

func TestTheOutcomeCoversEveryCaseAndRepeat(t *testing.T) {
	result := func(tasks, failedPercent, unfinishedPercent float64) edge.Result {
		return edge.Result{Estimates: []edge.Estimate{
			{Key: engine.Key{Name: "tasks"}, Mean: tasks},
			{Key: engine.Key{Name: "failed_percent"}, Mean: failedPercent},
			{Key: engine.Key{Name: "unfinished_percent"}, Mean: unfinishedPercent},
		}}
	}
	const overload = " In 1 case, most of the work failed or was left unfinished."
	for want, cases := range map[string][]edge.Result{
		"good: Finished 2 runs. No simulated tasks failed.":                            {result(100, 0, 1)},
		"bad: Finished 2 runs. All 200 simulated tasks failed." + overload:             {result(100, 100, 0)},
		"warning: Finished 4 runs. 20 of 200 simulated tasks failed (10%)." + overload: {result(90, 0, 0), result(10, 100, 0)},
		"warning: Finished 2 runs. There were no simulated tasks." + overload:          {result(0, math.NaN(), 100)},
	} {
		outcome := (&edge.Results{Repeats: 2, Results: cases}).Outcome()
		if got := string(outcome.Severity) + ": " + outcome.Line; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
