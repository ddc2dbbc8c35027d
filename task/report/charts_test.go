package report_test

import (
	"slices"
	"testing"

	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

func TestAccuracyIsDrawnBesideItsBaseline(t *testing.T) {
	// So small a step leaves the model predicting the commoner label for every row.
	job := tasktest.Small(t, "clock=virtual", "operators[0].with.learning_rate=0.0001")
	result := tasktest.Succeed(t, job)
	series := report.Results{result}.Chart("accuracy", "round").Series
	if accuracy := *result.Rounds[2].Accuracy; len(series) != 2 || series[1].Y[0] != accuracy || accuracy < 0.6 {
		t.Errorf("an accuracy of %v is drawn as %+v", accuracy, series)
	}
	other := tasktest.Succeed(t, tasktest.Changed(t, job, "datasets.ads.synthetic.click_rate=0.9"))
	other.Variant = "clicking"
	if series := (report.Results{result, other}).Chart("accuracy", "round").Series; len(series) != 2 || *other.Baseline < 0.8 {
		t.Errorf("baselines of %v and %v are drawn as %+v", *result.Baseline, *other.Baseline, series)
	}
}

func TestAReportComparesUnequalRunsByTime(t *testing.T) {
	job := tasktest.Small(t, "clock=virtual", "rounds=9", "duration=30s", "strategy.delay=10s")
	slow, quick := tasktest.Succeed(t, job), tasktest.Succeed(t, tasktest.Changed(t, job, "strategy.delay=5s"))
	quick.Variant = "quick"
	for want, results := range map[string]report.Results{"round": {slow, slow}, "seconds": {slow, quick}} {
		if got := results.Page().Sections[1].Charts[0].XLabel; got != want {
			t.Errorf("drawn against %s, not %s", got, want)
		}
	}
}

func TestSeedsAreAveragedAtEqualTimes(t *testing.T) {
	// Each run's score is the number of rounds that it has had.
	endingAt := func(times ...float64) *runner.Result {
		result := played(len(times), 0)
		for i, at := range times {
			result.Rounds[i].At = at
			result.Rounds[i].Score = aggregator.Named(map[string]float64{"f1": float64(i + 1)})
		}
		return result
	}
	slow, quick := endingAt(30, 50), endingAt(10, 20, 30, 40, 50, 60)
	line := report.Results{slow, quick}.Chart("f1", "time").Series[0]
	if !slices.Equal(line.X, []float64{30, 50, 60}) || !slices.Equal(line.Y, []float64{2, 3.5, 4}) {
		t.Errorf("got %+v", line)
	}
	slow.Error = "round 3: boom"
	if line := (report.Results{slow, quick}).Chart("f1", "time").Series[0]; !slices.Equal(line.X, []float64{30, 50}) {
		t.Errorf("a failed run is drawn as %+v", line)
	}
}

func TestSwingIsOfTheSecondHalf(t *testing.T) {
	var result runner.Result
	for _, accuracy := range []float64{0, 1, 0.5, 0.75, 0.5, 0.75} {
		round := runner.Round{}
		round.Accuracy = &accuracy
		result.Rounds = append(result.Rounds, round)
	}
	if got := report.Swing(&result); got != 0.25 {
		t.Errorf("got %v", got)
	}
}
