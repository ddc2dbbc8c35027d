package main_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestAServeWhoseShelfIsInUseSaysWhatToDo(t *testing.T) {
	t.Parallel()
	up, dir := rig.NewUpstream(t), t.TempDir()
	serve(t, up, "shelf: "+dir)
	late := rig.Launch(t, rig.Command{Instead: []string{
		"serve", "--upstream", up.URL, "--shelf", dir, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0",
	}})
	if status := late.Wait(); status != 1 {
		t.Errorf("the second proxy exited with %d, want 1", status)
	}
	rig.Contains(t, late.Log.String(), "another process is using it", "choose another folder with --shelf")
}

func TestAShelfThatNeedsRepairRefusesMessagesUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	dir := t.TempDir()
	p := serve(t, up, "shelf: "+dir+`
flows: [{id: f, match: {path: /f}, reply: ack, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}]`)
	check := func(wantStatus int, flags ...string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), rig.Binary(t), append([]string{"shelf", "check", dir}, flags...)...)
		output, _ := command.CombinedOutput()
		if status := command.ProcessState.ExitCode(); status != wantStatus {
			t.Fatalf("shelf check %v exited with %d, want %d:\n%s", flags, status, wantStatus, output)
		}
		return string(output)
	}
	p.Shelve("/f", "one", "two")
	rig.Contains(t, check(1), "another process is using it")
	p.Stop()
	rig.Contains(t, check(0, "--json"), `"sound":true`, `"id":"f","messages":2`)

	expect.Must(0, os.Remove(expect.Must(filepath.Glob(filepath.Join(dir, "pebble", "*.sst")))[0]))
	p = rig.Start(t, p.Command)
	p.AwaitLog("the shelf is damaged")
	advice := "deviceflow shelf check --repair " + dir
	rig.Contains(t, p.Call("GET /readyz", "", http.StatusServiceUnavailable), advice)
	rig.Contains(t, p.Status("f").Error, advice)
	p.Say(rig.Request("POST /f", "refused")).Answer(http.StatusServiceUnavailable)
	p.Say(rig.Request("POST /other", "passes")).Answer(http.StatusOK)
	p.Call("DELETE /v1/flows/f?force=true", "", http.StatusServiceUnavailable)
	p.Stop()

	rig.Contains(t, check(1), "pebble is damaged", advice)
	rig.Contains(t, check(0, "--repair"), "The shelf has been repaired")
	rig.Contains(t, check(0), "No file is damaged")
	p = rig.Start(t, p.Command)
	p.Call("GET /readyz", "", http.StatusOK)
	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 2, Delivered: 2})
	up.Want("passes", "one", "two")
}
