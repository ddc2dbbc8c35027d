package task_test

import (
	"testing"

	"github.com/simdc/deviceflow/task"
)

func TestAccuracyIsDrawnBesideItsBaseline(t *testing.T) {
	// So small a step leaves the model predicting the commoner label for every row.
	job := small(t, "clock=virtual", "operators[0].with.learning_rate=0.0001")
	result := succeed(t, job)
	series := task.Results{result}.Chart("accuracy", "round").Series
	if accuracy := *result.Rounds[2].Accuracy; len(series) != 2 || series[1].Y[0] != accuracy || accuracy < 0.6 {
		t.Errorf("an accuracy of %v is drawn as %+v", accuracy, series)
	}
	other := succeed(t, changed(t, job, "datasets.ads.synthetic.click_rate=0.9"))
	other.Variant = "clicking"
	if series := (task.Results{result, other}).Chart("accuracy", "round").Series; len(series) != 2 || *other.Baseline < 0.8 {
		t.Errorf("baselines of %v and %v are drawn as %+v", *result.Baseline, *other.Baseline, series)
	}
}

func TestAReportComparesUnequalRunsByTime(t *testing.T) {
	job := small(t, "clock=virtual", "rounds=9", "duration=30s", "strategy.delay=10s")
	slow, quick := succeed(t, job), succeed(t, changed(t, job, "strategy.delay=5s"))
	quick.Variant = "quick"
	for want, results := range map[string]task.Results{"round": {slow, slow}, "seconds": {slow, quick}} {
		if got := results.Report().Sections[1].Charts[0].XLabel; got != want {
			t.Errorf("drawn against %s, not %s", got, want)
		}
	}
}

func TestSwingIsOfTheSecondHalf(t *testing.T) {
	var result task.Result
	for _, accuracy := range []float64{0, 1, 0.5, 0.75, 0.5, 0.75} {
		round := task.Round{}
		round.Accuracy = &accuracy
		result.Rounds = append(result.Rounds, round)
	}
	if got := result.Swing(); got != 0.25 {
		t.Errorf("got %v", got)
	}
}
