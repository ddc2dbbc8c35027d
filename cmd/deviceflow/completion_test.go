package main_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
)

// The shells' completion scripts make these calls. The release's tests load those scripts into real shells.
func TestCompletionOffersValues(t *testing.T) {
	t.Parallel()
	server := rig.Start(t, rig.Command{
		File: "upstream: " + rig.Refusing(t) + "\nflows: [{id: updates, strategy: {batches: [1]}}]",
		Args: []string{"--tasks"},
	})
	server.Call("POST /v1/tasks", `
id: ctr
operators: [{use: payload}]
datasets: {d: {synthetic: {}}}
fleet: [{grade: g, dataset: d, devices: 1}]`, http.StatusCreated)
	const presets = "federatedscope fedml fedscale flower nvflare openfl plato"
	for line, want := range map[string]string{
		"serve --reply":       "hold ack",
		"serve --preset":      presets,
		"presets":             presets,
		"load --spacing":      "even poisson",
		"run --by":            "round time variant",
		"flows pause":         "updates",
		"flows pause updates": "",
		"tasks logs":          "ctr",
		"flows show --admin " + strings.TrimPrefix(rig.Refusing(t), "http://"): "",
	} {
		cmd := exec.CommandContext(t.Context(), rig.Binary(t), append(strings.Fields("__completeNoDesc "+line), "")...)
		cmd.Env = append(rig.Environment(t.TempDir()), "DEVICEFLOW_TOKEN="+rig.Token, "DEVICEFLOW_ADMIN="+server.Admin)
		out, err := cmd.Output()
		offers, _, _ := strings.Cut(string(out), ":")
		if got := strings.Join(strings.Fields(offers), " "); err != nil || got != want {
			t.Errorf("%s: offered %q, want %q (error: %v)", line, got, want, err)
		}
	}
}
