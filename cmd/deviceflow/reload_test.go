//go:build unix

package main_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

func TestAHangupReloadsTheFileUnlessItIsWrong(t *testing.T) {
	t.Parallel()
	old, next := rig.NewUpstream(t), rig.NewUpstream(t)
	path := filepath.Join(t.TempDir(), "flows.yaml")
	write := func(upstream, more string) {
		const flowF = "  - {id: f, match: {path: /f}, strategy: {batches: [2], max_wait: 1h}}"
		text := fmt.Sprintf("upstream: %s\nflows:\n%s\n%s\n", upstream, flowF, more)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(old.URL, "")
	p := rig.Start(t, rig.Command{Args: []string{"-c", path}})
	held := p.Hold("f", rig.Request("POST /f", "held"))

	write(next.URL, "  - {id: g, strategy: {batches: [0]}}")
	p.Signal(syscall.SIGHUP)
	p.AwaitLog("the old one stays")
	rig.Contains(t, p.Log.String(), "flows.yaml:4: flows[1].strategy.batches[0]")
	p.Say(rig.Request("POST /g", "before")).Answer(http.StatusOK)

	write(next.URL, "  - {id: g, reply: ack, strategy: {batches: [1]}}\nlimits: {body: 1MB}")
	p.Signal(syscall.SIGHUP)
	p.AwaitLog("reloaded the configuration")
	rig.Contains(t, p.Log.String(), `only at a restart" keys=limits`)
	p.Shelve("/g", "after")
	p.Say(rig.Request("GET /", "passed")).Answer(http.StatusOK)
	p.Tell("f", flow.CloseRound)
	held.Answer(http.StatusOK)
	next.Await(3)
	old.Want("before")
	next.Want("held", "after", "passed")
}

func TestAServeWhosePortIsTakenLeavesTheOthersFlows(t *testing.T) {
	t.Parallel()
	url, up := redisrig.Start(t).URL(), rig.NewUpstream(t).URL
	p := rig.Start(t, rig.Command{File: "upstream: " + up + "\nshelf: " + url + "\nflows: [{id: f, strategy: {delay: 1s}}]"})
	for _, ports := range [][2]string{{p.Listen, "127.0.0.1:0"}, {"127.0.0.1:0", p.Admin}} {
		late := rig.Launch(t, rig.Command{Instead: []string{
			"serve", "--upstream", up, "--shelf", url, "--batches", "1", "--listen", ports[0], "--admin", ports[1],
		}})
		if late.Wait() != 1 || !strings.Contains(late.Log.String(), "choose another address") {
			t.Fatalf("it printed:\n%s", late.Log)
		}
	}
	p.Call("GET /v1/flows/default", "", http.StatusNotFound)
	if p.Status("f").Draining {
		t.Error("the running flow drains")
	}
}

func TestAReplySendsNoFileThatMerelyLiesBesideTheFlowFile(t *testing.T) {
	t.Parallel()
	p := rig.Start(t, rig.Command{File: "upstream: https://cloud.test"})
	expect.Must(0, os.WriteFile(filepath.Join(p.Command.Dir, "password"), []byte("hunter2"), 0o600))
	answer := p.Call("PUT /v1/flows/f", "{drop_reply: {body_file: password}, strategy: {dropout: 1}}", http.StatusBadRequest)
	rig.Contains(t, answer, "drop_reply.body_file", "--files FOLDER")
}
