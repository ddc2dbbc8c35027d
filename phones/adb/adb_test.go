package adb_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/phones/adb"
)

func TestParseList(t *testing.T) {
	got := adb.ParseList(`* daemon started successfully
List of devices attached
DEMO0001               device usb:1-1 product:demo model:Demo_One device:demo transport_id:3
DEMO0002               unauthorized usb:1-2 transport_id:4
192.0.2.7:5555         offline transport_id:5
DEMO0003               no permissions (missing udev rules?); see [http://developer.android.com/tools/device.html] usb:1-4 transport_id:6
(no serial number)     recovery` + "\r\n\n")
	want := []adb.Entry{
		{"DEMO0001", adb.Usable, "Demo One", "3"}, {"DEMO0002", adb.Unauthorized, "", "4"},
		{"192.0.2.7:5555", adb.Offline, "", "5"}, {"DEMO0003", adb.NoPermissions, "", "6"}, {"(no serial number)", "recovery", "", ""},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// hostile would run a command, or fall into several words, if any of it were read by a shell.
const hostile = `a b'; echo "broken" $(echo out) ` + "`echo out`" + ` * \ &|>x` + "\nnext"

func TestScriptsOnNewAndOldPhones(t *testing.T) {
	t.Parallel()
	for _, p := range phonerig.New(t, phonerig.Stock, phonerig.Old).Phones {
		phone := p.ADB()
		if got, err := phone.Run(t.Context(), 0, adb.Quote("printf", "<%s>", hostile, "")); err != nil || got != "<"+hostile+"><>" {
			t.Errorf("%s printed %q, %v", p.Profile.Model, got, err)
		}
		_, err := phone.Run(t.Context(), 0, "echo reason >&2; exit 3")
		if exit, ok := errors.AsType[*adb.ExitError](err); !ok || exit.Status != "3" || err.Error() != "reason" {
			t.Errorf("%s failed with %v", p.Profile.Model, err)
		}

		shell, err := phone.Open("word=kept", "")
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			script := adb.Section("a", "printf $word") + adb.Section("b", "echo wrong >&2") + adb.Section("a", ":") + ":"
			text, err := shell.Ask(t.Context(), time.Minute, script)
			if got := adb.Sections(text); err != nil || !slices.Equal(got["a"], []string{"kept", ""}) || got.Get("b") != "wrong\n" {
				t.Errorf("%s answered %q, %v", p.Profile.Model, got, err)
			}
		}
		shell.Close()
	}
}

func TestPushKeepsHostileNamesAndEveryByte(t *testing.T) {
	t.Parallel()
	phone := phonerig.New(t, phonerig.Stock).Phones[0].ADB()
	local, content := filepath.Join(t.TempDir(), hostile), strings.Repeat("line\n", 200_000)
	if err := os.WriteFile(local, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := phone.Push(t.Context(), local, "/data/local/tmp/"+hostile); err != nil {
		t.Fatal(err)
	}
	if got, err := phone.Run(t.Context(), 0, adb.Quote("cat", "/data/local/tmp/"+hostile)); err != nil || got != content {
		t.Errorf("%d bytes came back: %v", len(got), err)
	}
}

func TestFailuresSayWhy(t *testing.T) {
	t.Parallel()
	locked := phonerig.Stock
	locked.Unauthorized = true
	lab := phonerig.New(t, locked, phonerig.Stock)
	says := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	_, err := lab.Phones[0].ADB().Run(t.Context(), 0, "true")
	says(err, "device unauthorized")

	lab.Phones[1].Hang()
	_, err = lab.Phones[1].ADB().Run(t.Context(), 100*time.Millisecond, "true")
	says(err, "no answer within 100ms")

	says(lab.Server.Connect(t.Context(), strings.TrimPrefix(rig.Refusing(t), "http://")), "failed to connect")

	_, err = adb.Server{Program: "no-such-adb"}.List(t.Context())
	says(err, "install Android's platform tools")
}
