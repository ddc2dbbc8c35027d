package report

import (
	"fmt"
	"slices"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// Clocks explains the two clocks, for a page that shows a time on each.
const Clocks = "A task on the virtual clock does not wait: its seconds are those that its devices and network would have taken, " +
	"not those that it took to compute. On the real clock the two are the same."

// ClockNote says what the seconds of a run on a clock are.
func ClockNote(clock task.Clock) string {
	if clock == task.Virtual {
		return "Times are on the virtual clock: they are what the devices and the network would have taken, " +
			"not how long the run took to compute."
	}
	return "Times are on the real clock: they passed on the machine that ran the task, and depend on its speed."
}

// Outcome returns the line that opens all that is shown of a run. The result may be that of a checkpoint, or have no
// rounds. The ending says how the task stands. A run that is said to be finished may have failed, as its result tells.
func Outcome(r *runner.Result, ending dashboards.Ending) dashboards.Outcome {
	run := dashboards.Run{
		Ending:   endingOf(r, ending),
		Progress: dashboards.Count{N: len(r.Rounds), Of: r.PlannedRounds, Unit: "rounds"},
		Failures: Results{r}.failedTurns(),
	}
	if run.Ending == dashboards.Aborted {
		run.Problem = capitalize(r.Error)
	} else if isStarved(r) {
		run.Caveat = "No update reached the model"
	}
	return run.Outcome()
}

func endingOf(r *runner.Result, given dashboards.Ending) dashboards.Ending {
	switch {
	case given != dashboards.Finished:
		return given
	case r.Interrupted:
		return dashboards.Interrupted
	case r.Error != "":
		return dashboards.Aborted
	default:
		return dashboards.Finished
	}
}

// isStarved reports whether a run has had rounds, and no update in any of them.
func isStarved(r *runner.Result) bool { return len(r.Rounds) > 0 && updates(r) == 0 }

// failedTurns counts the turns of all runs. Those of a round that an error ended are known only from the work.
func (all Results) failedTurns() dashboards.Count {
	count := dashboards.Count{Unit: "device turns"}
	for _, r := range all {
		var failed, turns int
		for _, round := range r.Rounds {
			failed += round.Failed
			turns += round.Devices
		}
		count.N += max(failed, r.Work.Failed.Turns)
		count.Of += max(turns, r.Work.Total().Turns)
	}
	return count
}

// Outcome is that of a lone run, or sums several up. The runs must have ended by themselves, or by a signal.
func (all Results) Outcome() dashboards.Outcome {
	const ending = dashboards.Finished
	if len(all) == 1 {
		return Outcome(all[0], ending)
	}
	run := dashboards.Run{Ending: ending, Progress: dashboards.Count{Of: len(all), Unit: "runs"}, Failures: all.failedTurns()}
	var crashed Results
	for _, r := range all {
		switch endingOf(r, ending) {
		case dashboards.Finished:
			run.Progress.N++
		case dashboards.Aborted:
			crashed = append(crashed, r)
		case dashboards.Interrupted:
			run.Ending = dashboards.Interrupted
		}
	}
	if len(crashed) > 0 {
		run.Problem = fmt.Sprintf("%d of %d runs failed; the first is %s: %s",
			len(crashed), len(all), all.runName(crashed[0]), crashed[0].Error)
		if run.Ending == dashboards.Finished {
			run.Ending = dashboards.Aborted
		}
	} else if i := slices.IndexFunc(all, isStarved); i >= 0 {
		run.Caveat = "No update reached the model of " + all.runName(all[i])
	}
	return run.Outcome()
}

// runName tells a run from the others.
func (all Results) runName(r *runner.Result) string {
	if len(all.variants()) == len(all) {
		return variantName(r)
	}
	return fmt.Sprintf("%s, seed %d", variantName(r), r.Seed)
}

// markedName returns the name of the variant that all the runs belong to, with a mark if any did not finish.
func (all Results) markedName() string {
	name := variantName(all[0])
	switch {
	case slices.ContainsFunc(all, func(r *runner.Result) bool { return r.Error != "" && !r.Interrupted }):
		return name + " (failed)"
	case slices.ContainsFunc(all, func(r *runner.Result) bool { return r.Interrupted }):
		return name + " (interrupted)"
	default:
		return name
	}
}

// Remarks returns the sentences that belong under the outcome: which scores are missing, and what became of a lone run's targets.
func (all Results) Remarks() (remarks []string) {
	for _, r := range all {
		if r.Unscored != "" && !slices.Contains(remarks, r.Unscored) {
			remarks = append(remarks, r.Unscored)
		}
	}
	for _, m := range all.namedScores() {
		if remark := all.describeOldScore(m); remark != "" {
			remarks = append(remarks, remark)
		}
	}
	for _, target := range all.targets() {
		if len(all) == 1 || !all.hasMetric(target.Metric) {
			remarks = append(remarks, all.describeTarget(target))
		}
	}
	return remarks
}

// describeOldScore names the first run whose last score is not its last round's, as when a loss has diverged. It may return "".
func (all Results) describeOldScore(m measure) string {
	for _, r := range all {
		if _, round := m.lastIn(r.Rounds); round != 0 && round != r.Rounds[len(r.Rounds)-1].Round {
			return fmt.Sprintf("After round %s of %s, %s was missing or not finite, so its last value is that round's.",
				text.Count(round), all.runName(r), m.key)
		}
	}
	return ""
}
