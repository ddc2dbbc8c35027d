package load_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/sim/load"
)

var received = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// entry returns a message of the flow "f" that met its fate after a delay.
func entry(device string, round int, fate string, delay time.Duration) journal.Entry {
	sent := received.Add(delay)
	return journal.Entry{
		Format: 1, Flow: "f", Device: device, Round: round, Fate: fate, Attempts: 1, Status: 200,
		Received: received, Due: sent, Sent: sent, Done: sent,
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

func replay(t *testing.T, entries ...journal.Entry) *load.Summary {
	t.Helper()
	s, err := load.Replay("", writeJournal(t, journal.Options{Devices: true}, entries...))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantBoundedCharts(t *testing.T, s *load.Summary) {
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
	_, err := load.Replay("", writeJournal(t, journal.Options{}, journal.Entry{Format: 1}))
	if err == nil || !strings.HasSuffix(err.Error(), "every message has a date outside 1970 to 2199") {
		t.Errorf("got %v", err)
	}
}

func TestALoadTestThatBeginsLateKeepsItsReportSmall(t *testing.T) {
	t.Parallel()
	s := run(t, newTest(t, rig.NewUpstream(t).URL, `delay: 600ms`, 2))
	wantBoundedCharts(t, s)
	if s.OK != 2 {
		t.Errorf("the summary is %+v", s)
	}
}
