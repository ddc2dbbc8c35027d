package results_test

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/sim/load/results"
)

const ms = time.Millisecond

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// A test is a made-up run.
type test struct {
	plan    results.Plan
	entries []journal.Entry
	ending  results.Ending
}

// steady returns a test that kept to a rate, in which each request left a little late and succeeded after 100 ms.
func steady(rate, seconds float64) *test {
	n := int(math.Round(rate * seconds))
	t := &test{plan: results.Plan{Title: "Load test", Start: start, Visits: n, Seconds: seconds, MaxLatenessMillis: 100}}
	for i := range n {
		due := start.Add(time.Duration(float64(i) / rate * 1e9))
		t.entries = append(t.entries, journal.Entry{
			Format: journal.ResultsFormat, Flow: "f", Number: uint64(i), Round: 1, Attempts: 1, Fate: "delivered", Status: 200,
			Received: due, Due: due, Sent: due.Add(time.Duration(i%7+1) * 100 * time.Microsecond), Done: due.Add(100 * ms),
		})
	}
	return t
}

// with changes each entry.
func (t *test) with(change func(i int, e *journal.Entry)) *test {
	for i := range t.entries {
		change(i, &t.entries[i])
	}
	return t
}

// fail makes an entry that of a request which failed after a millisecond.
func fail(e *journal.Entry, status int, reason string) {
	e.Fate, e.Status, e.Error, e.Done = "failed", status, reason, e.Due.Add(ms)
}

func (t *test) record(file *journal.Writer) *results.Summary {
	recorder := results.NewRecorder(t.plan, file)
	for i := range t.entries {
		recorder.Add(&t.entries[i])
	}
	return recorder.Finish(t.ending)
}

func (t *test) summary() *results.Summary { return t.record(nil) }

// save returns the path of the test's results file.
func (t *test) save(tb testing.TB, name string) string {
	path := filepath.Join(tb.TempDir(), name)
	file := expect.Must(journal.Create(path))
	t.record(file)
	expect.Must(0, file.Close())
	return path
}

func holds(s *results.Summary, condition string) bool {
	truth, _ := expect.Must(results.Compile(condition)).Check(s)
	return truth
}

// wantAll fails the test unless each condition holds.
func wantAll(t *testing.T, s *results.Summary, conditions ...string) {
	t.Helper()
	for _, condition := range conditions {
		if truth, figures := expect.Must(results.Compile(condition)).Check(s); !truth {
			t.Errorf("%s is false: %s", condition, figures)
		}
	}
}

func text(s *results.Summary) string { return s.Text(func(dashboards.Chart) string { return "" }) }

func TestFastErrorsDoNotFlatterThePercentiles(t *testing.T) {
	s := steady(100, 1).with(func(i int, e *journal.Entry) {
		if i < 91 {
			fail(e, 503, "overloaded")
		}
	}).summary()
	wantAll(t, s, "p50_ms >= 100", "error_latency.max_ms == 1", "rate == 100", "ok_rate == 9", "statuses.503 == 91")
	if s.Outcome.Line != "Finished 100 requests. 91 of 100 requests failed (91%)." || s.Outcome.Severity != dashboards.Bad {
		t.Errorf("the outcome is %+v", s.Outcome)
	}
	if got := text(s); !strings.HasPrefix(got, s.Outcome.Line+"\n") || !strings.Contains(got, "91%  overloaded") {
		t.Errorf("the text is\n%s", got)
	}
}

func TestTimeOutsCountInThePercentiles(t *testing.T) {
	s := steady(100, 1).with(func(i int, e *journal.Entry) {
		if i%10 == 0 {
			fail(e, 0, "the upstream did not answer in time")
			e.Done = e.Due.Add(2 * time.Second)
		}
	}).summary()
	wantAll(t, s, "p99_ms >= 2s", "timeouts == 10", "errors == 10", "ok_rate == 90")
}

func TestTheServicesOwnWordsDoNotChooseTheKindOfError(t *testing.T) {
	s := steady(10, 1).with(func(_ int, e *journal.Entry) { fail(e, 504, "gateway timeout") }).summary()
	if want := (results.ErrorKind{Kind: "HTTP 504", Count: 10, Example: "gateway timeout", Answered: true}); s.ErrorKinds[0] != want {
		t.Errorf("the errors are %+v", s.ErrorKinds)
	}
}

func TestFiguresWithoutAnswersAreAbsent(t *testing.T) {
	for name, change := range map[string]func(int, *journal.Entry){
		"refused":    func(_ int, e *journal.Entry) { fail(e, 0, "connection refused") },
		"unanswered": func(_ int, e *journal.Entry) { e.Fate, e.Status = "abandoned", 0 },
	} {
		s := steady(5, 1).with(change).summary()
		var fields map[string]any
		expect.Must(0, json.Unmarshal(expect.Must(json.Marshal(s)), &fields))
		if _, has := fields["p99_ms"]; has || fields["errors"].(float64)+fields["unanswered"].(float64) != 5 {
			t.Errorf("%s: the fields are %v", name, fields)
		}
		for _, condition := range []string{"p99_ms < 200", "!(p99_ms > 200)", "p99_ms != 1", "sent > 0 || service_max_ms < 1"} {
			if holds(s, condition) {
				t.Errorf("%s: %s holds", name, condition)
			}
		}
		if !strings.Contains(page(t, s), "<dd>–</dd>") {
			t.Errorf("%s: the page has a latency", name)
		}
	}
}

func TestAMetPlanHasItsOwnRate(t *testing.T) {
	for _, rate := range []float64{0.5, 3, 7, 20, 333, 10_000} {
		for _, seconds := range []float64{3.3, 3.5, 4} {
			run := steady(rate, seconds)
			for _, known := range []float64{seconds, 0} {
				run.plan.Seconds = known
				if s := run.summary(); s.Rate != rate || s.OKRate != rate || s.PlannedRate != rate {
					t.Errorf("%g a second for %g s gives %g sent, %g OK and %g planned", rate, known, s.Rate, s.OKRate, s.PlannedRate)
				}
			}
		}
	}
}

func TestRatesCountTheTimeInAQueue(t *testing.T) {
	oneByOne := func(i int, e *journal.Entry) { e.Done = start.Add(time.Duration(i+1) * 100 * ms) }
	wantAll(t, steady(20, 5).with(oneByOne).summary(), "rate == 20", "abs(ok_rate - 10) < 0.2")

	late := steady(20, 5).with(oneByOne).with(func(_ int, e *journal.Entry) { e.Sent = e.Done.Add(-100 * ms) })
	wantAll(t, late.summary(), "abs(rate - 10) < 0.2", "planned_rate == 20")

	// Over 64 connections, 164 requests leave in 10 seconds.
	flatOut := steady(16.4, 10).with(oneByOne).with(func(i int, e *journal.Entry) {
		e.Due = start.Add(time.Duration(max(i-63, 0)) * 100 * ms)
		e.Sent = e.Due
	})
	flatOut.plan.FlatOut, flatOut.plan.Visits = true, 0
	wantAll(t, flatOut.summary(), "rate == 10", "ok_rate == 10")

	flatOut.with(func(_ int, e *journal.Entry) { e.Format = journal.ProxyFormat })
	wantAll(t, replay(t, flatOut.entries...), "abs(rate - 10) < 0.1")
}

// withoutPlan returns a test at --rate max, which had one request under way at a time, for 100 ms each.
func withoutPlan(seconds float64) *test {
	run := steady(10, seconds).with(func(_ int, e *journal.Entry) { e.Sent = e.Due })
	run.plan.FlatOut, run.plan.Visits = true, 0
	return run
}

func TestAServiceThatDiesEarlyDoesNotKeepItsRate(t *testing.T) {
	hangs := withoutPlan(10)
	hangs.entries = hangs.entries[:21]
	fail(&hangs.entries[20], 0, "no whole answer came in time")
	hangs.entries[20].Done = start.Add(32 * time.Second)
	wantAll(t, hangs.summary(), "rate == 2", "ok_rate == 2")

	refuses := withoutPlan(10).with(func(i int, e *journal.Entry) {
		if i >= 20 {
			fail(e, 0, "connection refused")
		}
	})
	refuses.plan.Seconds = 0 // It ends with its messages.
	wantAll(t, refuses.summary(), "abs(ok_rate - 2) < 0.1")
}

func TestWaitsCountAgainstTheRateWithoutAPlan(t *testing.T) {
	run := scenario(10)
	run.plan.FlatOut, run.plan.Seconds = true, 0
	wantAll(t, run.summary(), "abs(ok_rate - 10/6.91) < 0.01")
}

func TestASteadyPlanIsDrawnLevel(t *testing.T) {
	for _, rate := range []float64{1, 7, 50, 333} {
		for _, seconds := range []float64{2, 3, 7} {
			run := steady(rate, seconds).with(func(_ int, e *journal.Entry) { e.Sent = e.Due })
			for _, s := range []*results.Summary{run.summary(), replay(t, run.entries...)} {
				report := s.Report()
				fates := report.Sections[len(report.Sections)-2].Charts
				if s.ByDevice == nil {
					fates = report.Sections[len(report.Sections)-1].Charts
				}
				for _, series := range append(s.Traffic().Series, fates[0].Series[0]) {
					if slices.Min(series.Y) != rate || slices.Max(series.Y) != rate {
						t.Errorf("at %g a second for %g s, %s is %v", rate, seconds, series.Name, series.Y)
					}
				}
			}
		}
	}
}

func TestTheSeriesHasEverySecondOfThePlan(t *testing.T) {
	run := steady(10, 2).with(func(i int, e *journal.Entry) {
		if i >= 17 {
			fail(e, 503, "")
		}
	})
	run.plan.Seconds = 3
	got := string(expect.Must(json.Marshal(run.summary().SecondsSeries)))
	const want = `[{"second":0,"sent":10,"requests":10,"ok":10,"errors":0,"p50_ms":99.84,"p99_ms":99.84},` +
		`{"second":1,"sent":10,"requests":10,"ok":7,"errors":3,"p50_ms":99.84,"p99_ms":99.84},` +
		`{"second":2,"sent":0,"requests":0,"ok":0,"errors":0}]`
	if got != want {
		t.Errorf("the series is %s", got)
	}
	if day := steady(0.1, 86_400).summary().SecondsSeries; len(day) != 864 || day[1].Second != 100 || day[1].Sent != 10 {
		t.Errorf("a day has %d entries, of which the second is %+v", len(day), day[1])
	}
}

// scenario returns a test whose visits fetch a model in 100 ms, wait for 5 s, and post an update in 10 ms.
// Every other update is refused once, and tried again after a second.
func scenario(visits int) *test {
	run := steady(float64(visits), 1)
	run.plan.Steps = []string{"model", "update", "never"}
	for i := range visits {
		run.entries[i].Step, run.entries[i].Part = "model", journal.FirstPart
		update := run.entries[i]
		update.Step, update.Part, update.Waited, update.Status, update.Code = "update", journal.LastPart, 5*time.Second, 0, "OK"
		update.Due = update.Done.Add(update.Waited)
		if i%2 == 0 {
			refused := update
			refused.Part, refused.Fate, refused.Code, refused.Error = journal.MiddlePart, "retry", "UNAVAILABLE", "try later"
			refused.Sent, refused.Done = refused.Due, refused.Due
			run.entries = append(run.entries, refused)
			update.Attempts, update.Due = 2, update.Due.Add(time.Second)
		}
		update.Sent, update.Done = update.Due, update.Due.Add(10*ms)
		run.entries = append(run.entries, update)
	}
	return run
}

func TestAScenarioCountsVisitsAndEachStepsRequests(t *testing.T) {
	s := scenario(10).summary()
	wantAll(t, s,
		"sent == 10 && ok == 10 && errors == 0 && requests == 25 && retries == 5",
		"abs(p50_ms - 110) < 1 && abs(max_ms - 1110) < 2",
		"statuses.OK == 10 && statuses.UNAVAILABLE == 5 && statuses.2xx == 10",
		"steps.update.sent == 15 && steps.update.errors == 5 && steps.update.max_ms < 11",
		`steps["model"].statuses[200] == 10 && steps.model.statuses.5xx == 0 && steps.never.sent == 0`)
	if holds(s, "steps.never.p99_ms < 1") || holds(s, "steps.never.error_rate < 1") {
		t.Error("a step that never ran passes a threshold")
	}
	if want := "Finished 10 visits. No visits failed. Requests were retried 5 times."; s.Outcome.Line != want {
		t.Errorf("the outcome is %q", s.Outcome.Line)
	}
}
