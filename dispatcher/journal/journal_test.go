package journal_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/sheet"
)

var at = time.Date(2027, 1, 1, 0, 0, 0, 5, time.UTC)

func write(t *testing.T, path, flow, fault string) journal.Entry {
	t.Helper()
	w, err := journal.Continue(path, journal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	e, _ := journal.Of(flow, &dispatcher.Result{
		Outcome: dispatcher.Outcome{Fate: dispatcher.Failed, Status: 500, Err: errors.New(fault), Latency: time.Second},
		Number:  7, Attempt: 2, Received: at, Planned: at.Add(time.Minute), Sent: at.Add(time.Hour),
	})
	w.Write(&e)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return e
}

func read(path string) (entries []journal.Entry, torn int, err error) {
	torn, err = journal.Read(path, func(e *journal.Entry) { entries = append(entries, *e) })
	return entries, torn, err
}

func TestEntriesComeBackInBothForms(t *testing.T) {
	for _, name := range []string{"journal.jsonl", "journal.CSV", "journal.jsonl.gz", "journal.csv.GZ"} {
		path := filepath.Join(t.TempDir(), name)
		first, second := write(t, path, "a", `say "no", twice`), write(t, path, "b", "é")
		if got, _, err := read(path); err != nil || len(got) != 2 || got[0] != first || got[1] != second {
			t.Errorf("%s has %+v (error: %v), want %+v first", name, got, err, first)
		}
	}
}

func TestResultsComeBackInBothForms(t *testing.T) {
	plain := journal.Entry{
		Format: journal.ResultsFormat, Flow: "a", Round: 1, Received: at, Due: at, Sent: at, Done: at, Attempts: 1, Fate: "failed",
	}
	full := plain
	full.Code, full.Step, full.Part, full.Waited, full.Test = "NOT_FOUND", "update", journal.LastPart, time.Second, `{"a":"b, c"}`
	for _, name := range []string{"results.jsonl", "results.csv"} {
		path := filepath.Join(t.TempDir(), name)
		w := expect.Must(journal.Create(path))
		w.Write(&full)
		w.Write(&plain)
		expect.Must(0, w.Close())
		if got, torn, err := read(path); err != nil || torn > 0 || len(got) != 2 || got[0] != full || got[1] != plain {
			t.Errorf("%s has %+v and %d torn (error: %v)", name, got, torn, err)
		}
	}
}

// This line is format 1. It must be read for ever.
const format1 = `{"format":1,"flow":"a","number":7,"round":1,` +
	`"received":"2027-01-01T00:00:00.000000005Z","due":"2027-01-01T00:01:00.000000005Z",` +
	`"sent":"2027-01-01T01:00:00.000000005Z","done":"2027-01-01T01:00:01.000000005Z",` +
	`"attempts":2,"fate":"failed","status":500,"error":"x"}` + "\n"

func TestALineCutShortByACrashCostsOnlyItself(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.jsonl")
	if err := os.WriteFile(path, []byte(format1+format1[:50]), 0o600); err != nil {
		t.Fatal(err)
	}
	want := write(t, path, "a", "x")
	if got, torn, err := read(path); err != nil || torn != 1 || len(got) != 2 || got[0] != want || got[1] != want {
		t.Errorf("got %+v, %d torn, %v", got, torn, err)
	}
}

func TestASpaceMayPartTheDateFromTheTime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.jsonl")
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(format1, "01T", "01 ")), 0o600); err != nil {
		t.Fatal(err)
	}
	got, _, err := read(path)
	if err != nil || len(got) != 1 || !got[0].Received.Equal(at) {
		t.Errorf("got %+v (error: %v)", got, err)
	}
}

func TestACutAnywhereInTheLastLineCostsOnlyThatLine(t *testing.T) {
	for _, name := range []string{"journal.csv", "journal.csv.gz", "journal.jsonl.gz"} {
		path := filepath.Join(t.TempDir(), name)
		want := write(t, path, "a", "x")
		first := len(expect.Must(os.ReadFile(path)))
		write(t, path, "a", "x")
		if sheet.Gzipped(name) {
			first += 20 // A writer begins with an empty gzip member, after which the file is whole.
		}
		whole := expect.Must(os.ReadFile(path))
		for size := first + 1; size < len(whole)-len(`"x"`+"\n"); size++ {
			expect.Must(0, os.WriteFile(path, whole[:size], 0o600))
			if name == "journal.csv" {
				write(t, path, "a", "x") // The proxy starts again.
			}
			got, torn, err := read(path)
			if err != nil || torn != 1 || len(got) == 0 || got[0] != want || got[len(got)-1] != want {
				t.Fatalf("%s, cut after %d bytes, has %d entries and %d torn (error: %v)", name, size, len(got), torn, err)
			}
		}
	}
}

func TestAJournalThatWasSavedAgainStillReads(t *testing.T) {
	const header = "format,flow,number,round,received,due,sent,done,attempts,fate,status,error\n"
	row := func(sent, done string) string {
		return strings.Join([]string{"1", "f", "0", "1", sent, sent, sent, done, "1", "delivered", "200", ""}, ",")
	}
	plain := header + row("2027-05-03 09:00:00", "2027-05-03 09:00:00.020")
	for name, text := range map[string]string{
		"pandas.csv":    "," + header + "0," + row("2027-05-03 09:00:00+00:00", "2027-05-03 09:00:00.020000+00:00"),
		"floats.csv":    strings.Replace(plain, ",200,", ",200.0,", 1),
		"trimmed.csv":   strings.TrimSuffix(plain, ","),
		"tabs.txt":      strings.ToUpper(strings.ReplaceAll(plain, ",", "\t")),
		"semicolon.csv": strings.NewReplacer(",", ";", ".020", ",02", "2027-05-03", "03.05.2027").Replace(plain),
	} {
		path := filepath.Join(t.TempDir(), name)
		expect.Must(0, os.WriteFile(path, []byte(text), 0o600))
		got, torn, err := read(path)
		if err != nil || torn > 0 || len(got) != 1 {
			t.Fatalf("%s has %+v and %d torn (error: %v)", name, got, torn, err)
		}
		e := got[0]
		if !e.Sent.Equal(time.Date(2027, 5, 3, 9, 0, 0, 0, time.UTC)) || e.Done.Sub(e.Sent) != 20*time.Millisecond || e.Status != 200 {
			t.Errorf("%s has %+v", name, e)
		}
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		format1 + "hello\n": ":2: this is not a line of a journal",
		`{"flow":"a"}`:      ":1: format: ",
		strings.Replace(format1, ":1,", ":3,", 1):     ":1: it has format 3",
		strings.Replace(format1, "01:00:01", "1h", 1): ":1: done: ",
	} {
		path := filepath.Join(t.TempDir(), "journal")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestAJournalCanBeEmptiedWhileItIsWritten(t *testing.T) {
	const n = 3000 // several times what is gathered for one write
	for _, name := range []string{"journal.jsonl", "journal.csv", "journal.csv.gz"} {
		path := filepath.Join(t.TempDir(), name)
		e := write(t, path, "a", "x")
		w, err := journal.Continue(path, journal.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for range n {
			w.Write(&e)
		}
		if err := os.Truncate(path, 0); err != nil {
			t.Fatal(err)
		}
		w.Write(&e)
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		if got, torn, err := read(path); err != nil || torn > 0 || len(got) == 0 || len(got) > n || got[0] != e {
			t.Errorf("%s has %d entries, and %d torn (error: %v)", name, len(got), torn, err)
		}
	}
}
