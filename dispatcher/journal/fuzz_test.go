package journal_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/sheet"
)

// A journal is either refused with an error that names it, or gives entries that can be written and read
// again. If a crash then cuts that file short, only the entry that it cut is lost.
func FuzzJournal(f *testing.F) {
	f.Add(format1+`{"format":1,"fl`+"\n\n"+format1, false, uint(9))
	f.Add("format,flow,number,round,received,due,sent,done,attempts,fate,status,error\n"+
		`1,"a",7,1,2027-01-01T00:00:00Z,2027-01-01T01:00:00+01:00,2027-01-01T00:00:00.5Z,2027-01-01T00:00:01Z,`+
		`2,failed,500,"say ""no"""`, true, uint(1))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string, isCSV bool, cut uint) {
		path := filepath.Join(dir, "in.jsonl")
		if isCSV {
			path = filepath.Join(dir, "in.csv")
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		entries, _, err := read(path)
		if e, ok := errors.AsType[*sheet.Error](err); err != nil && (!ok || e.File != path) {
			t.Fatalf("got %T %[1]q, want an Error that names the file", err)
		}
		if len(entries) == 0 {
			return
		}

		path = filepath.Join(dir, "out.jsonl")
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		w, err := journal.Continue(path, journal.Options{Devices: true})
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range entries {
			w.Write(&e)
		}
		err = w.Close()
		if again, torn, readErr := read(path); err != nil || readErr != nil || torn > 0 || !slices.EqualFunc(entries, again, same) {
			t.Fatalf("%+v reads back as %+v (errors: %v, %v)", entries, again, err, readErr)
		}

		written, _ := os.Stat(path)
		if err := os.Truncate(path, written.Size()-2-int64(cut%100)); err != nil { // a line is longer than that
			t.Fatal(err)
		}
		if left, torn, err := read(path); err != nil || torn != 1 || !slices.EqualFunc(entries[:len(entries)-1], left, same) {
			t.Fatalf("cut short, %+v reads as %+v and %d torn (error: %v)", entries, left, torn, err)
		}
	})
}

// same allows for the zone of a time, for bytes that JSON cannot hold, for a line that had no device,
// and for the fields that only a load test writes.
func same(a, b journal.Entry) bool {
	for _, e := range []*journal.Entry{&a, &b} {
		e.Received, e.Due, e.Sent, e.Done = e.Received.UTC(), e.Due.UTC(), e.Sent.UTC(), e.Done.UTC()
		e.HasDeviceField = false
		e.Step, e.Part, e.Waited, e.Test, e.Code = "", "", 0, "", string([]rune(e.Code))
		e.Flow, e.Fate, e.Error = string([]rune(e.Flow)), string([]rune(e.Fate)), string([]rune(e.Error))
	}
	return a == b
}
