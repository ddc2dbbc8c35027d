package main_test

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
)

var phoneProgram struct {
	sync.Once
	err error
}

// startPhones starts simulated phones, and returns a phones file for them. Its stages are short.
func startPhones(t *testing.T, profiles ...phonerig.Profile) (*phonerig.Lab, string) {
	t.Helper()
	lab, beside := phonerig.New(t, profiles...), filepath.Dir(rig.Binary(t))
	phoneProgram.Do(func() { phoneProgram.err = phonerig.BuildProgram(t.Context(), beside) })
	file, err := lab.WriteFile(map[string]any{"stage": "200ms", "sample_every": "100ms"})
	if err = errors.Join(phoneProgram.err, err); err != nil {
		t.Fatal(err)
	}
	return lab, file
}

func TestPhonesCommands(t *testing.T) {
	t.Parallel()
	plugged, locked := phonerig.Milli, phonerig.Stock
	plugged.Plugged, locked.Unauthorized = true, true
	lab, file := startPhones(t, phonerig.Stock, phonerig.Inverse, plugged, locked)
	scripts(t, "phones/commands.txtar", "DEVICEFLOW_PHONES="+file, "SERVER="+lab.Server.Address, "PHONE="+lab.Phones[0].Serial,
		"ADB_SERVER_SOCKET=tcp:"+lab.Server.Address, "REFUSING="+strings.TrimPrefix(rig.Refusing(t), "http://"))
}
