package journal_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
)

// writeDevices adds a line for each name, and returns all that the file then holds.
func writeDevices(t *testing.T, path string, o journal.Options, names ...string) string {
	t.Helper()
	w, err := journal.Continue(path, o)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		e, _ := journal.Of("a", &dispatcher.Result{
			Outcome: dispatcher.Outcome{Fate: dispatcher.Dropped},
			Device:  []byte(name), Received: at, Planned: at, Sent: at,
		})
		w.Write(&e)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryNameComesBackAsItWas(t *testing.T) {
	names := []string{
		"phone-1", "", "é", " a", "a ", "a\u00a0b", "a,b\r\nc", `"a"`, `"`, `a\x00`, "a\x00", "\xff", "\xfe", "\ufffd",
		"=1+1", "'=1+1", "-5", "\x1b[2J", "\u009b2J", "\u202eabc", "<b>", strings.Repeat("\x00", 1024),
	}
	for _, file := range []string{"j.jsonl", "j.csv", "j.csv.gz"} {
		path := filepath.Join(t.TempDir(), file)
		writeDevices(t, path, journal.Options{Devices: true}, names[0])
		writeDevices(t, path, journal.Options{Devices: true}, names[1:]...)
		entries, _, err := read(path)
		if err != nil || len(entries) != len(names) {
			t.Fatalf("%s has %d entries (error: %v)", file, len(entries), err)
		}
		for i, e := range entries {
			if e.Device != names[i] || !e.HasDeviceField {
				t.Errorf("in %s, %q comes back as %+v", file, names[i], e)
			}
		}
	}
}

func TestHowANameIsWritten(t *testing.T) {
	for _, c := range []struct {
		file, name string
		devices    bool
		ending     string
	}{
		{"j.jsonl", "phone-1", false, `"status":0,"error":""}`},
		{"j.jsonl", "phone-1", true, `"error":"","device":"phone-1"}`},
		{"j.jsonl", "=1+1", true, `"device":"=1+1"}`},
		{"j.jsonl", "\u009b\xff", true, `"device":"\"\\u009b\\xff\""}`},
		{"j.csv", "phone-1", false, `"dropped",0,""`},
		{"j.csv", "phone-1", true, `"dropped",0,"","phone-1"`},
		{"j.csv", "=1+1", true, `,"""=1+1"""`},
	} {
		text := writeDevices(t, filepath.Join(t.TempDir(), c.file), journal.Options{Devices: c.devices}, c.name)
		if !strings.HasSuffix(text, c.ending+"\n") {
			t.Errorf("%+v gives %s", c, text)
		}
	}
}

func TestJSONLinesMayMixLinesWithAndWithoutDevices(t *testing.T) {
	path := filepath.Join(t.TempDir(), "j.jsonl")
	writeDevices(t, path, journal.Options{Devices: true}, "a")
	writeDevices(t, path, journal.Options{}, "b")
	got, _, err := read(path)
	if err != nil || len(got) != 2 || got[0].Device != "a" || got[1].Device != "" || got[1].HasDeviceField {
		t.Errorf("got %+v (error: %v)", got, err)
	}
}

func TestACSVJournalWithAnotherHeaderIsLeftAlone(t *testing.T) {
	refused := func(path, before string, devices bool, want string) {
		t.Helper()
		_, err := journal.Continue(path, journal.Options{Devices: devices})
		after, _ := os.ReadFile(path)
		if err == nil || !strings.Contains(err.Error(), want) || string(after) != before {
			t.Errorf("%s gives %v, want %q, and holds %q", path, err, want, after)
		}
	}
	for _, file := range []string{"j.csv", "j.csv.gz"} {
		for began, want := range map[bool]string{false: "begun without devices", true: "begun with devices"} {
			path := filepath.Join(t.TempDir(), file)
			refused(path, writeDevices(t, path, journal.Options{Devices: began}, "a"), !began, want)
		}
	}
	path := filepath.Join(t.TempDir(), "other.csv")
	if err := os.WriteFile(path, []byte("a;b\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	refused(path, "a;b\n", false, "its first line is not the header")
}
