package edge

import (
	"fmt"
	"math"

	"github.com/simdc/deviceflow/dashboards"
)

// Outcome returns the line that opens the summary and the report. Its failures are simulated ones, over all runs.
func (r *Results) Outcome() dashboards.Outcome {
	var tasks, failed float64
	overloaded := 0
	for _, c := range r.Results {
		failedPercent := c.Get("failed_percent").Mean
		if !math.IsNaN(failedPercent) {
			inCase := c.Get("tasks").Mean * float64(r.Repeats)
			tasks += inCase
			failed += inCase * failedPercent / 100
		}
		if failedPercent >= 50 || c.Get("unfinished_percent").Mean >= 50 {
			overloaded++
		}
	}
	unit := "simulated tasks"
	if r.Model == fogModel {
		unit = "simulated tuples"
	}
	runs := len(r.Results) * r.Repeats
	run := dashboards.Run{
		Ending:   dashboards.Finished, // A sweep that does not finish has no results.
		Progress: dashboards.Count{N: runs, Of: runs, Unit: "runs"},
		Failures: dashboards.Count{N: int(math.Round(failed)), Of: int(math.Round(tasks)), Unit: unit},
	}
	switch warnings := len(r.Warnings()); {
	case overloaded > 0:
		run.Caveat = fmt.Sprintf("In %s, most of the work failed or was left unfinished", counted(overloaded, "case"))
	case warnings > 0:
		run.Caveat = fmt.Sprintf("See %s", counted(warnings, "warning"))
	}
	return run.Outcome()
}
