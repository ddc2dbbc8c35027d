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

func TestOtherFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		format1 + "hello\n": ":2: this is not a line of a journal",
		`{"flow":"a"}`:      ":1: format: ",
		strings.Replace(format1, ":1,", ":2,", 1):     ":1: it has format 2",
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
