package queue

import (
	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

// endings says how a run stands in each of its task's states.
var endings = map[State]dashboards.Ending{
	Queued:    dashboards.Queued,
	Running:   dashboards.Running,
	Stopping:  dashboards.Running,
	Succeeded: dashboards.Finished,
	Failed:    dashboards.Aborted,
	Stopped:   dashboards.Stopped,
}

// outcome returns the opening line for a task whose result so far is given. The result may be nil.
func (r *record) outcome(result *runner.Result) *dashboards.Outcome {
	t := Task{Status: Status{ID: r.ID, Rounds: r.Rounds, Error: r.Error}, Result: result}
	return new(report.Outcome(t.Results()[0], endings[r.State]))
}

// Results returns the task's result so far, together with what only the queue knows of the run.
// It has a result even for a task that has finished no round.
func (t Task) Results() report.Results {
	var result runner.Result
	if t.Result != nil {
		result = *t.Result
	}
	result.ID, result.PlannedRounds, result.Error = t.ID, t.Rounds, t.Error
	return report.Results{&result}
}
