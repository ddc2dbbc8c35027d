package main_test

import (
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
)

// phonesFile starts simulated phones, and returns a phones file for them. Its stages are short.
func phonesFile(t *testing.T, profiles ...phonerig.Profile) (*phonerig.Lab, string) {
	t.Helper()
	lab, programs := phonerig.New(t, profiles...), t.TempDir()
	file, err := lab.WriteFile(map[string]any{"programs": programs, "stage": "200ms", "sample_every": "100ms"})
	if err == nil {
		err = phonerig.BuildProgram(t.Context(), programs)
	}
	if err != nil {
		t.Fatal(err)
	}
	return lab, file
}

func TestPhonesCommands(t *testing.T) {
	t.Parallel()
	plugged, locked := phonerig.Milli, phonerig.Stock
	plugged.Plugged, locked.Unauthorized = true, true
	lab, file := phonesFile(t, phonerig.Stock, phonerig.Inverse, plugged, locked)
	scripts(t, "phones/commands.txtar", "DEVICEFLOW_PHONES="+file, "SERVER="+lab.Server.Address,
		"ADB_SERVER_SOCKET=tcp:"+lab.Server.Address, "REFUSING="+strings.TrimPrefix(rig.Refusing(t), "http://"))
}
