//go:build unix

package main_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// These tests put the proxy before real services.

// get returns the body of a successful answer, or "".
func get(url string) string {
	answer, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

func writeConfig(t *testing.T, dir, text string) string {
	path := filepath.Join(dir, "config")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func startPrometheus(t *testing.T, dir, port, config string) *program.Process {
	return program.Start(t, exec.Command(program.Need(t, "prometheus"),
		"--config.file="+writeConfig(t, dir, config), "--storage.tsdb.path="+filepath.Join(dir, "data"),
		"--web.listen-address=127.0.0.1:"+port, "--web.enable-remote-write-receiver"))
}

// Prometheus refuses a sample that is older than the last of its series, so any change of order loses some.
func TestPrometheusLosesNoSampleAcrossAnOutage(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	var scrapes atomic.Int64
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "scrapes", scrapes.Add(1))
	}))
	defer target.Close()
	dir, port, senderPort := t.TempDir(), program.FreePort(t), program.FreePort(t)
	receiver := startPrometheus(t, dir, port, "")
	p := rig.Start(t, rig.Command{Args: []string{"--upstream", "http://127.0.0.1:" + port, "--reply", "ack"}})
	startPrometheus(t, t.TempDir(), senderPort, fmt.Sprintf(`
scrape_configs: [{job_name: test, scrape_interval: 200ms, static_configs: [{targets: [%q]}]}]
remote_write: [{url: "http://%s/api/v1/write", queue_config: {batch_send_deadline: 100ms}}]
`, target.Listener.Addr(), p.Listen))

	p.AwaitStatus("default", "samples flow", func(s flow.Status) bool { return s.Delivered >= 5 })
	_ = receiver.Signal(syscall.SIGTERM)
	during := p.AwaitStatus("default", "a backlog has built up", func(s flow.Status) bool { return s.Shelved >= 20 })
	receiver.Kill()
	startPrometheus(t, dir, port, "")
	p.AwaitStatus("default", "the backlog has gone", func(s flow.Status) bool { return s.Delivered+s.Failed >= during.Received+5 })

	samples := func(port string) string {
		answer := get("http://127.0.0.1:" + port + "/api/v1/query?query=scrapes[10m]")
		return strings.Trim(gjson.Get(answer, "data.result.0.values.#.1").Raw, "[]")
	}
	arrived := samples(port)
	if sent := samples(senderPort); strings.Count(arrived, ",") < 20 || !strings.Contains(sent, arrived) {
		t.Errorf("of the samples\n%s\nthese arrived:\n%s", sent, arrived)
	}
	if s := p.Status("default"); s.Failed > 0 {
		t.Errorf("%d messages failed, the last with %+v", s.Failed, s.LastError)
	}
}

func TestIdempotentRequestsSurviveReloadsOfNginx(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), program.FreePort(t)
	configure := func(generation int) string {
		return writeConfig(t, dir, fmt.Sprintf(`daemon off; pid pid; events {}
http {
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server { listen 127.0.0.1:%s; return 200 %d; }
}`, port, generation))
	}
	nginx := program.Start(t, exec.Command(program.Need(t, "nginx"), "-p", dir, "-e", "stderr", "-c", configure(0)))
	t.Cleanup(func() { // its workers would outlive a kill
		_ = nginx.Signal(syscall.SIGTERM)
		_, _ = nginx.Wait()
	})
	rig.Until(t, "nginx listens", func() bool { return get("http://127.0.0.1:"+port) != "" })
	p := rig.Start(t, rig.Command{Args: []string{"--upstream", "http://127.0.0.1:" + port, "--batches", "1"}})

	var devices sync.WaitGroup
	var done atomic.Bool
	var newest atomic.Value
	defer devices.Wait()
	defer done.Store(true)
	for _, line := range []string{"GET /", "GET /", "GET /", "DELETE /", "PUT /", "PUT /"} { // the flow holds the PUTs
		device := p.Device()
		devices.Go(func() {
			for !done.Load() {
				answer, err := device.RoundTrip(rig.Request(line, ""))
				if err != nil || answer.Status != http.StatusOK {
					t.Errorf("%s: got %+v (error: %v)", line, answer, err)
					return
				}
				newest.Store(answer.Body)
			}
		})
	}
	for generation := 1; generation <= 10 && !t.Failed(); generation++ {
		configure(generation)
		_ = nginx.Signal(syscall.SIGHUP)
		rig.Until(t, "nginx has reloaded", func() bool { return newest.Load() == fmt.Sprint(generation) || t.Failed() })
	}
}
