package report_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

// played returns the result of some rounds out of three, in each of which so many of ten devices failed.
func played(rounds, failed int) *runner.Result {
	result := &runner.Result{ID: "t", PlannedRounds: 3}
	for i := range rounds {
		round := runner.Round{Round: i + 1, Updates: 10 - failed}
		round.Devices, round.Failed = 10, failed
		result.Rounds = append(result.Rounds, round)
	}
	return result
}

func TestNoRunLooksBetterThanItWas(t *testing.T) {
	crashed, interrupted := played(0, 0), played(1, 0)
	crashed.Error, crashed.Work.Failed.Turns, crashed.Work.Unfinished.Turns = "round 1: boom\ntraceback", 1, 9
	interrupted.Error, interrupted.Interrupted = "round 2: context canceled", true
	for _, c := range []struct {
		result   *runner.Result
		ending   dashboards.Ending
		severity dashboards.Severity
		line     string
	}{
		{played(3, 0), dashboards.Finished, dashboards.Good, "Finished 3 rounds. No device turns failed."},
		{played(3, 1), dashboards.Finished, dashboards.Warning, "Finished 3 rounds. 3 of 30 device turns failed (10%)."},
		{played(3, 10), dashboards.Finished, dashboards.Bad, "Finished 3 rounds. All 30 device turns failed. No update reached the model."},
		{played(2, 0), dashboards.Running, dashboards.Pending, "Still running after 2 of 3 rounds. No device turns failed."},
		{played(2, 0), dashboards.Stopped, dashboards.Warning, "Stopped after 2 of 3 rounds. No device turns failed."},
		{interrupted, dashboards.Finished, dashboards.Warning, "Interrupted after 1 of 3 rounds. No device turns failed."},
		{crashed, dashboards.Finished, dashboards.Bad, "Failed after 0 of 3 rounds. 1 of 10 device turns failed (10%). Round 1: boom."},
	} {
		if got := report.Outcome(c.result, c.ending); got.Line != c.line || got.Severity != c.severity {
			t.Errorf("got %+v, want %s: %s", got, c.severity, c.line)
		}
	}
}

func html(t *testing.T, results report.Results) string {
	t.Helper()
	var page strings.Builder
	if err := results.Page().WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func drawsBaseline(results report.Results) bool {
	return slices.ContainsFunc(results.Page().Sections, func(section dashboards.Section) bool {
		return slices.ContainsFunc(section.Charts, func(chart dashboards.Chart) bool {
			return chart.Series[len(chart.Series)-1].Name == "the commoner label"
		})
	})
}

func TestACrashedVariantIsMarked(t *testing.T) {
	job := tasktest.Small(t, "clock=virtual", "target.auc=0.51")
	good, crashed := tasktest.Succeed(t, job), runner.Unstarted(job, errors.New("no such program"))
	good.Variant, crashed.Variant = "a", "b"
	for _, results := range []report.Results{{good, crashed}, {crashed, good}} {
		outcome, page := results.Outcome(), html(t, results)
		if outcome.Severity != dashboards.Bad || !strings.Contains(outcome.Line, "1 of 2 runs failed; the first is b: no such program") {
			t.Errorf("%+v", outcome)
		}
		if !strings.Contains(page, "b (failed)") || strings.Contains(page, "a (failed)") || !drawsBaseline(results) {
			t.Error("the page does not mark just the crashed variant, beside the other's baseline")
		}
	}
	if page := html(t, report.Results{crashed}); !strings.Contains(page, "Failed after 0 of 3 rounds. No such program.") {
		t.Error("the page of a run that never began does not say why")
	}
}

func TestAModelThatGotNoUpdateIsShownOnItsBaseline(t *testing.T) {
	results := report.Results{tasktest.Succeed(t, tasktest.Small(t, "clock=virtual", "strategy.dropout=1"))}
	if outcome := results.Outcome(); outcome.Severity != dashboards.Warning || !drawsBaseline(results) {
		t.Errorf("%+v", outcome)
	}
}

func TestNamedMetricsAndTargetsReachTheTableAndTheCharts(t *testing.T) {
	var results report.Results
	for _, seconds := range []*float64{new(10.0), new(30.0), nil} {
		result := played(3, 0)
		result.Rounds[1].Score = aggregator.Named(map[string]float64{"f1": 0.5, "wer": 7e20})
		result.Targets = []runner.Target{
			{Metric: "f1", Value: 0.5, Reached: seconds != nil, Round: new(2), Seconds: seconds},
			{Metric: "bleu"},
		}
		results = append(results, result)
	}
	want := []string{
		"t", "3", "0.000", "10", "0.5000 ± 0.0000", "7.00e+20 ± 0.0000",
		"20.0 ± 14.1 (2 of 3 seeds)", "2 ± 0 (2 of 3 seeds)", "not reached", "not reached",
	}
	if got := results.Table().Rows[0]; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	chart := results.Chart("", "round")
	if chart.YLabel != "f1" || chart.Series[0].Y[1] != 0.5 || !results.CanPlot("WER") || results.CanPlot("auc") {
		t.Errorf("%+v, of %v", chart, results.Plots())
	}
	want = []string{
		"After round 2 of t, seed 0, f1 was missing or not finite, so its last value is that round's.",
		"After round 2 of t, seed 0, wer was missing or not finite, so its last value is that round's.",
		"The target, bleu ≥ 0, names no metric of the model, which has f1, wer.",
	}
	if got := results.Remarks(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
