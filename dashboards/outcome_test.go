package dashboards_test

import (
	"testing"

	"github.com/simdc/deviceflow/dashboards"
)

func TestOutcomeSaysWhetherARunFinishedAndHowMuchFailed(t *testing.T) {
	type run = dashboards.Run
	requests := func(n, of int) dashboards.Count { return dashboards.Count{N: n, Of: of, Unit: "requests"} }
	rounds := func(n, of int) dashboards.Count { return dashboards.Count{N: n, Of: of, Unit: "rounds"} }
	for _, test := range []struct {
		run      run
		severity dashboards.Severity
		line     string
	}{
		{
			run{Ending: dashboards.Finished, Progress: requests(1000, 1000), Failures: requests(0, 1000)},
			dashboards.Good, "Finished 1,000 requests. No requests failed.",
		},
		{
			run{Ending: dashboards.Finished, Failures: requests(1, 100000)},
			dashboards.Warning, "Finished. 1 of 100,000 requests failed (under 0.1%).",
		},
		{
			run{Ending: dashboards.Finished, Failures: requests(99999, 100000)},
			dashboards.Bad, "Finished. 99,999 of 100,000 requests failed (over 99.9%).",
		},
		{run{Ending: dashboards.Finished, Failures: requests(90, 100)}, dashboards.Bad, "Finished. 90 of 100 requests failed (90%)."},
		{run{Ending: dashboards.Finished, Failures: requests(100, 100)}, dashboards.Bad, "Finished. All 100 requests failed."},
		{run{Ending: dashboards.Finished, Failures: requests(0, 0)}, dashboards.Warning, "Finished. There were no requests."},
		{run{Ending: dashboards.Finished, Problem: "Missed p99 < 5"}, dashboards.Bad, "Finished. Missed p99 < 5."},
		{run{Ending: dashboards.Finished, Caveat: "The target was missed."}, dashboards.Warning, "Finished. The target was missed."},
		{
			run{Ending: dashboards.Interrupted, Progress: requests(98, 1000), Failures: requests(0, 98)},
			dashboards.Warning, "Interrupted after 98 of 1,000 requests. No requests failed.",
		},
		{run{Ending: dashboards.Stopped, Progress: rounds(1, 0)}, dashboards.Warning, "Stopped after 1 round."},
		{run{Ending: dashboards.Running, Progress: rounds(2, 5)}, dashboards.Pending, "Still running after 2 of 5 rounds."},
		{run{Ending: dashboards.Running, Failures: requests(9, 9)}, dashboards.Bad, "Still running. All 9 requests failed."},
		{run{Ending: dashboards.Queued, Progress: rounds(0, 5), Failures: requests(0, 0)}, dashboards.Pending, "Queued."},
		{
			run{Ending: dashboards.Aborted, Progress: rounds(0, 5), Problem: "The operator ended:\nTraceback"},
			dashboards.Bad, "Failed after 0 of 5 rounds. The operator ended.",
		},
		{run{Progress: requests(7, 0)}, dashboards.Warning, "No ending is recorded after 7 requests."},
	} {
		want := dashboards.Outcome{Line: test.line, Severity: test.severity}
		if got := test.run.Outcome(); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
