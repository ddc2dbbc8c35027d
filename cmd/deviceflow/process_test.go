//go:build unix

package main_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

func serve(t *testing.T, up *rig.Upstream, text string) *rig.Process {
	t.Helper()
	return rig.Start(t, rig.Command{File: "upstream: " + up.URL + "\n" + text})
}

func TestServeFromFlags(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	flags := "--upstream " + up.URL + " --reply ack --path /v1/* --round-messages 3 --curve t --domain 0,1 --over 50ms"
	p := rig.Start(t, rig.Command{Args: strings.Fields(flags)})
	p.AwaitLog("The control API and metrics are at http://" + p.Admin)
	rig.Contains(t, p.Log.String(), "Devices connect to http://"+p.Listen,
		"/v1/*", "a round closes", "along t over 50ms", "a request gets 202", "pass through")

	p.Say(rig.Request("POST /other", "passes")).Answer(http.StatusOK)
	p.Shelve("/v1/update", "a", "b", "c")
	p.Await("default", rig.Counts{Received: 3, Delivered: 3})
	up.Want("passes", "a", "b", "c")
	p.Stop()

	p.Command.Args = append(p.Command.Args, "--fresh", "--log-json")
	p = rig.Start(t, p.Command)
	p.Await("default", rig.Counts{})
	p.Stop()
	rig.Contains(t, p.Log.String(), `"msg":"stopped"`)
	for line := range strings.Lines(p.Log.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has %q, which is not JSON", line)
		}
	}
}

func TestCommandsFindTheTokenThatServeMade(t *testing.T) {
	t.Parallel()
	p := rig.Start(t, rig.Command{Args: []string{"--upstream", rig.Refusing(t), "--batches", "2"}, Env: []string{"DEVICEFLOW_TOKEN="}})
	p.AwaitLog("the token is in " + p.Command.Dir)
	p.Call("GET /v1/flows", "", http.StatusUnauthorized)
	rig.Contains(t, output(t, p.Command.Dir, "flows", "pause", "--admin", p.Admin), "default  paused")
}

func TestSecondProcessOnAFolderIsRefused(t *testing.T) {
	t.Parallel()
	first := serve(t, rig.NewUpstream(t), "flows: [{id: f, reply: ack, strategy: {batches: [2], max_wait: 1h}}]")
	first.Shelve("/", "before")
	second := rig.Launch(t, first.Command)
	if status := second.Wait(); status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
	rig.Contains(t, second.Log.String(), "deviceflow-data", "another process")
	first.Shelve("/", "after")
	first.Await("f", rig.Counts{Received: 2, Delivered: 2})
}

func TestSIGTERMStopsCleanly(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := serve(t, up, `
limits: {stop_timeout: 1m}
flows:
  - {id: acked, match: {path: /ack}, reply: ack, order: none, limits: {connections: 4}, strategy: {batches: [1]}}
  - {id: held, match: {path: /hold}, strategy: {batches: [9], max_wait: 1h}}`)
	release := up.Stall()
	p.Shelve("/ack", rig.Numbered("m", 10)...)
	held := p.Hold("held", rig.Request("POST /hold", "held"))
	passing := p.Say(rig.Request("POST /", "passing"))
	idle := p.Device()
	up.Await(5)

	p.Signal(syscall.SIGTERM)
	held.Answer(http.StatusServiceUnavailable)
	idle.HearClose()
	rig.Until(t, "it tells a balancer of the stop", func() bool {
		status, _, _ := p.Try("GET /readyz", "")
		return status == http.StatusServiceUnavailable
	})
	release()
	rig.Contains(t, passing.Answer(http.StatusOK).Head, "Connection: close")
	if status := p.Wait(); status != 0 {
		t.Errorf("exit status %d, want 0", status)
	}

	p = rig.Start(t, p.Command)
	p.Await("acked", rig.Counts{Received: 10, Delivered: 10})
	p.Await("held", rig.Counts{Received: 1, Abandoned: 1})
	up.Want(append(rig.Numbered("m", 10), "passing")...)
}

func TestSIGTERMDoesNotWaitForEverOnTheUpstream(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := serve(t, up, `
limits: {stop_timeout: 100ms, upstream_timeout: 1h}
flows: [{id: f, match: {path: /ack}, reply: ack, strategy: {batches: [1]}}]`)
	up.Handle(func(c *rig.Conn, m *rig.Message) {
		if m.Body == "streaming" {
			_ = c.Send(rig.Head("HTTP/1.1 200 OK", "Content-Length: 1"))
		}
	})
	p.Shelve("/ack", "in flight")
	p.Say(rig.Request("POST /", "unanswered"))
	p.Say(rig.Request("POST /", "streaming")).AnswerHead(http.StatusOK)
	up.Await(3)
	p.Stop()

	up.Handle(rig.Echo)
	rig.Start(t, p.Command).Await("f", rig.Counts{Received: 1, Delivered: 1})
}

// limited wraps the binary in a shell that sets a limit.
func limited(t *testing.T, ulimit string) []string {
	t.Helper()
	program.Need(t, "sh")
	return []string{"sh", "-c", "ulimit " + ulimit + ` && exec "$@"`, "sh"}
}

func TestDevicesCannotTakeAllOpenFiles(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := rig.Start(t, rig.Command{
		File: "upstream: " + up.URL + "\nflows: [{id: f, reply: ack, strategy: {batches: [1]}}]",
		Wrap: limited(t, "-n 128"),
	})
	devices := make([]*rig.Device, 128)
	for i := range devices {
		devices[i] = p.Device()
	}
	rig.Contains(t, devices[127].Answer(http.StatusTooManyRequests).Body, "open files")

	// There are still files for a body, for the upstream and for the control API.
	devices[0].Say(rig.Request("POST /", strings.Repeat("x", 1<<20))).Answer(http.StatusAccepted)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
}

func TestUpstreamOverTLSMustBeTrusted(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "darwin" {
		t.Skip("macOS ignores SSL_CERT_FILE")
	}
	cloud := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) }))
	cloud.Config.ErrorLog = log.New(io.Discard, "", 0)
	cloud.StartTLS()
	t.Cleanup(cloud.Close)
	command := rig.Command{File: "upstream: " + cloud.URL + "\nflows: [{id: f, strategy: {batches: [1]}}]"}
	untrusting := rig.Start(t, command)
	untrusting.Say(rig.Request("GET /", "")).Answer(http.StatusBadGateway)
	untrusting.AwaitLog("certificate")

	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cloud.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	command.Env = []string{"SSL_CERT_FILE=" + roots}
	device := rig.Start(t, command).Device()
	passed := device.Say(rig.Request("GET /", "")).Answer(http.StatusOK)
	if held := device.Say(rig.Request("POST /", "x")).Answer(http.StatusOK); held.Body != passed.Body {
		t.Errorf("the requests came from %s and %s, want one connection", passed.Body, held.Body)
	}
}
