package results_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/sim/load/results"
)

// entry returns a message of the flow "f" that met its fate after a delay.
func entry(device string, round int, fate string, delay time.Duration) journal.Entry {
	sent := start.Add(delay)
	return journal.Entry{
		Format: 1, Flow: "f", Device: device, Round: round, Fate: fate, Attempts: 1, Status: 200,
		Received: start, Due: sent, Sent: sent, Done: sent,
	}
}

func writeJournal(t *testing.T, o journal.Options, entries ...journal.Entry) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "journal.jsonl")
	w, err := journal.Continue(path, o)
	if err != nil {
		t.Fatal(err)
	}
	for i := range entries {
		w.Write(&entries[i])
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return path
}

func replay(t *testing.T, entries ...journal.Entry) *results.Summary {
	t.Helper()
	s, err := results.Read("", writeJournal(t, journal.Options{Devices: true}, entries...))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantBoundedCharts(t *testing.T, s *results.Summary) {
	t.Helper()
	for _, series := range s.Traffic().Series {
		if len(series.X) > 402 {
			t.Errorf("%s has %d points", series.Name, len(series.X))
		}
	}
}

func TestAFarDateInAnyFieldAndLineKeepsTheReportSmall(t *testing.T) {
	good := entry("a", 1, "delivered", time.Second)
	for year, counted := range map[int]int{1: 2, 1800: 2, 1970: 3, 2026: 3, 2028: 3, 2199: 3, 2300: 2, 9999: 2} {
		for field := range 4 {
			for line := range 3 {
				entries := []journal.Entry{good, good, good}
				e := &entries[line]
				times := []*time.Time{&e.Received, &e.Due, &e.Sent, &e.Done}
				*times[field] = time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)

				s := replay(t, entries...)
				wantBoundedCharts(t, s)
				said := strings.Contains(s.Plan, "Left out: 1 line with a date outside 1970 to 2199.")
				if s.Sent != counted || said != (counted == 2) {
					t.Errorf("the year %d in field %d of line %d gives %d sent: %s", year, field, line, s.Sent, s.Plan)
				}
			}
		}
	}
}

func TestAJournalOfOnlyFarDatesIsRefused(t *testing.T) {
	_, err := results.Read("", writeJournal(t, journal.Options{}, journal.Entry{Format: 1}))
	if err == nil || !strings.HasSuffix(err.Error(), "every message has a date outside 1970 to 2199") {
		t.Errorf("got %v", err)
	}
}

func TestAReportAgreesWithItsTest(t *testing.T) {
	interrupted := steady(50, 2)
	interrupted.plan.Visits, interrupted.ending.Interrupted = 1000, true
	late := steady(50, 2).with(func(_ int, e *journal.Entry) { e.Sent = e.Done })
	late.plan.MaxLatenessMillis, late.ending.ServiceBound = 10, true
	for line, run := range map[string]*test{
		"Finished 1 request. No requests failed.":                              steady(1, 1),
		"Finished 10 visits. No visits failed. Requests were retried 5 times.": scenario(10),
		"Interrupted after 100 of 1,000 requests. No requests failed.":         interrupted,
		"Finished 100 requests. No requests failed. The plan was missed.":      late,
	} {
		want := run.summary()
		for _, name := range []string{"results.jsonl", "results.csv.gz"} {
			got := expect.Must(results.Read("", run.save(t, name)))
			got.Plan = want.Plan
			if a, b := expect.Must(json.Marshal(got)), expect.Must(json.Marshal(want)); string(a) != string(b) || got.Outcome.Line != line {
				t.Errorf("%s sums up to\n%s\nand its test to\n%s", name, a, b)
			}
		}
	}
}

func TestIncompleteResultsNeverLookGood(t *testing.T) {
	path := steady(50, 2).save(t, "results.jsonl")
	lines := strings.SplitAfter(string(expect.Must(os.ReadFile(path))), "\n")
	if len(lines) != 101 {
		t.Fatalf("100 requests gave %d lines", len(lines)-1)
	}
	for want, kept := range map[string][]string{
		"No ending is recorded after 30 of 100 requests. No requests failed.": lines[:30],
		"No ending is recorded after 70 messages. No messages failed.":        lines[30:],
		"Finished 2 requests. No requests failed. Some results are missing.":  {lines[99], lines[0]},
	} {
		expect.Must(0, os.WriteFile(path, []byte(strings.Join(kept, "")), 0o600))
		if s := expect.Must(results.Read("", path)); s.Outcome.Line != want || s.Outcome.Severity == dashboards.Good {
			t.Errorf("the outcome is %+v, want %q", s.Outcome, want)
		}
	}
}

func TestTheResultsOfSeveralTestsCountAsOne(t *testing.T) {
	first := steady(20, 2).save(t, "first.jsonl")
	for after, rate := range map[time.Duration]string{0: "rate == 40", time.Hour: "rate == 20"} {
		second := steady(20, 2).with(func(_ int, e *journal.Entry) {
			e.Due, e.Sent, e.Done = e.Due.Add(after), e.Sent.Add(after), e.Done.Add(after)
		})
		second.plan.Start = start.Add(after)
		s := expect.Must(results.Read("", second.save(t, "second.csv"), first))
		wantAll(t, s, "planned == 80 && ok == 80", rate)
		if s.Outcome.Severity != dashboards.Good {
			t.Errorf("the outcome is %+v", s.Outcome)
		}
	}
	if _, err := results.Read("", first, first); err == nil || !strings.Contains(err.Error(), "named twice") {
		t.Errorf("one file twice gives %v", err)
	}
}

func TestAProxysJournalKeepsItsMeaning(t *testing.T) {
	answered := func(status int, code, fault string) journal.Entry {
		e := entry("a", 1, "delivered", time.Second)
		e.Status, e.Code, e.Error = status, code, fault
		return e
	}
	s := replay(t,
		answered(200, "", ""), answered(200, "OK", ""), answered(0, "", ""),
		answered(503, "", ""), answered(200, "", "gRPC status NOT_FOUND"), answered(200, "", "unexpected EOF"))
	wantAll(t, s, "ok == 3 && errors == 3", "statuses.200 == 1 && statuses.OK == 1 && statuses.503 == 1 && statuses.NOT_FOUND == 1")
}

// These files were written by `load`. Every later build must read them.
func TestStoredResultsStillOpen(t *testing.T) {
	old := expect.Must(results.Read("", "testdata/format1.jsonl"))
	wantAll(t, old, "sent == 4 && ok == 2 && statuses.503 == 2 && rate > 0")
	if want := "No ending is recorded after 4 messages. 2 of 4 messages failed (50%)."; old.Outcome.Line != want {
		t.Errorf("the outcome is %q", old.Outcome.Line)
	}
	s := expect.Must(results.Read("", "testdata/format2.csv"))
	wantAll(t, s, "planned == 4 && ok == 2 && rate == 20 && steps.model.ok == 4 && steps.update.statuses.503 == 4 && retries == 2")
	if !s.Finished() {
		t.Errorf("the outcome is %q", s.Outcome.Line)
	}
}
