//go:build unix

package main_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/task/queue"
)

const oneDevice = `
datasets: {d: {synthetic: {}, test_devices: 5}}
fleet: [{grade: high, dataset: d, devices: 1, bundles: 1}]
`

// shellTask returns a task of one device, whose operator is a shell script.
func shellTask(script string) string {
	return fmt.Sprintf("operators: [{run: [sh, -c, %q]}]", script) + oneDevice
}

func failed(t queue.Task) bool { return t.State == queue.Failed }

func startTaskServer(t *testing.T, variables ...string) *rig.Process {
	return rig.Start(t, rig.Command{Args: strings.Fields("--tasks --cpu 2 --memory 2GB"), Env: variables})
}

// awaitPids returns the process ids that an operator writes to a file, as one line.
func awaitPids(t *testing.T, file string) []string {
	t.Helper()
	var line []byte
	rig.Until(t, "the operator starts", func() bool {
		line, _ = os.ReadFile(file)
		return strings.HasSuffix(string(line), "\n")
	})
	return strings.Fields(string(line))
}

func TestOnlyAServerWithTasksRunsThem(t *testing.T) {
	t.Parallel()
	pids := filepath.Join(t.TempDir(), "pids")
	program := shellTask("echo $$ >" + pids + "; sleep 1000")
	server := startTaskServer(t)
	server.Call("POST /v1/tasks", program, http.StatusCreated)
	awaitPids(t, pids)
	server.Stop()

	plain := rig.Start(t, rig.Command{
		Dir: server.Command.Dir, Args: []string{"--upstream", rig.Refusing(t), "--cpu", "2"},
		Env: []string{"DEVICEFLOW_PHONES=absent.yaml"},
	})
	for _, line := range []string{"POST /v1/tasks", "POST /v1/allocation", "GET /v1/tasks", "GET /v1/phones"} {
		rig.Contains(t, plain.Call(line, program, http.StatusForbidden), `"code":"tasks_disabled"`, "--tasks")
	}
	plain.Stop()
	rig.Contains(t, plain.Log.String(), `no effect without --tasks" ignored="--cpu DEVICEFLOW_PHONES"`)

	// A claim by the plain proxy would have counted as one more restart.
	server = rig.Start(t, server.Command)
	shown := awaitTaskUntil(t, server, "task", func(t queue.Task) bool { return t.State == queue.Running })
	if shown.Restarts != 1 {
		t.Errorf("got %+v", shown.Status)
	}
	server.Stop()
}

func TestATaskUsesCredentialsThatItsProgramsLack(t *testing.T) {
	t.Parallel()
	var signatures rig.Log
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		fmt.Fprintln(&signatures, r.Header.Get("Authorization"))
	}))
	defer bucket.Close()
	server := startTaskServer(t, "DEVICEFLOW_REDIS_PASSWORD=a-secret", "RAY_AUTH_TOKEN=a-secret",
		"AWS_ACCESS_KEY_ID=a-secret-id", "AWS_SECRET_ACCESS_KEY=a-secret", "AWS_REGION=inherited")
	script := `env | grep -E '^(DEVICEFLOW|RAY|AWS)_' >&2; read -r line; echo '{"samples": 1}'`
	storage := "payload: reference\nstorage: s3://results?endpoint=" + bucket.URL
	server.Call("POST /v1/tasks", shellTask(script)+storage, http.StatusCreated)

	var log string
	rig.Until(t, "the program prints its variables", func() bool {
		log = server.Call("GET /v1/tasks/task/logs", "", http.StatusOK)
		return strings.Contains(log, "AWS_REGION=inherited") && signatures.String() != ""
	})
	server.Call("POST /v1/tasks/task/stop", "", http.StatusOK)
	log = server.Call("GET /v1/tasks/task/logs", "", http.StatusOK)
	if strings.Contains(log, "a-secret") || strings.Contains(log, rig.Token) {
		t.Errorf("the log has a secret: %s", log)
	}
	rig.Contains(t, signatures.String(), "Credential=a-secret-id/")
}

func TestATaskWhoseProcessKeepsDyingFails(t *testing.T) {
	t.Parallel()
	files := t.TempDir()
	server := rig.Start(t, rig.Command{Args: append(strings.Fields("--tasks --cpu 2 --memory 2GB --files"), files)})
	server.Call("POST /v1/tasks", shellTask("kill -9 $PPID"), http.StatusCreated)
	shown := awaitTaskUntil(t, server, "task", failed)
	if shown.Error != "gave up after 5 tries: its process ended early (signal: killed)" || shown.Restarts != 4 {
		t.Errorf("got %+v", shown.Status)
	}
	wantNothingFrozen(t, server)

	// A trial has a process of its own too, and its errors keep their place in the file.
	answer := server.Call("POST /v1/allocation", shellTask("kill -9 $PPID"), http.StatusBadRequest)
	rig.Contains(t, answer, "ended early")
	empty := filepath.Join(files, "empty.csv")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	unreadable := "operators: [{use: payload}]" + strings.Replace(oneDevice, "synthetic: {}", "csv: "+empty, 1)
	rig.Contains(t, server.Call("POST /v1/allocation", unreadable, http.StatusBadRequest), `"at":"datasets.d","line":2`)
	answer = server.Call("POST /v1/allocation", "operators: [{use: payload}]"+oneDevice, http.StatusOK)
	rig.Contains(t, answer, `"logical":1`)
}

func TestATaskCannotTakeMoreThanItsMemory(t *testing.T) {
	t.Parallel()
	server := startTaskServer(t)
	tooMany := "operators: [{use: payload}]" + strings.Replace(oneDevice, "devices: 1,", "devices: 100000000,", 1)
	rig.Contains(t, server.Call("POST /v1/tasks", tooMany, http.StatusBadRequest), "needs at least 14 GB of memory")

	// Each of these devices makes 48 MB, which the check at submission does not count.
	server.Call("POST /v1/tasks", `
operators: [{use: payload, with: {size: 48MB, compute: 1h}}]
datasets: {d: {synthetic: {}, test_devices: 5}}
bundle: {cpu: 0.1, memory: 1MB}
fleet: [{grade: high, dataset: d, devices: 16, bundles: 16}]`, http.StatusCreated)
	shown := awaitTaskUntil(t, server, "task", failed)
	if !strings.Contains(shown.Error, "more than its limit of 553 MB of memory") || shown.Restarts != 0 {
		t.Errorf("got %+v", shown.Status)
	}
}

func TestATasksProcessDiesWithItsServer(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pids")
	server := startTaskServer(t, "TMPDIR="+t.TempDir())
	server.Call("POST /v1/tasks", shellTask("echo $PPID $$ >"+file+"; cat >/dev/null"), http.StatusCreated)
	pids := awaitPids(t, file)
	server.Kill()
	expect.Ended(t, pids...)
}

func TestATaskKeepsItsKeysThroughACrashAndNotThroughAResubmission(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var seen []string // the key and the id of each request
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.Header.Get("Idempotency-Key")+" "+r.Header.Get("X-Deviceflow-Id"))
		if len(seen) == 1 {
			w.Header().Set("Retry-After", "3600") // so the round is still open at the crash
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer service.Close()
	requests := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return seen
	}
	file := "operators: [{use: payload}]\ncloud: {url: " + service.URL + "}" + oneDevice
	server := startTaskServer(t)
	server.Call("POST /v1/tasks", file, http.StatusCreated)
	rig.Until(t, "the message comes", func() bool { return len(requests()) > 0 })
	server.Kill()
	server = rig.Start(t, server.Command)
	awaitTaskUntil(t, server, "task", succeeded)
	server.Call("DELETE /v1/tasks/task", "", http.StatusNoContent)
	server.Call("POST /v1/tasks", file, http.StatusCreated)
	awaitTaskUntil(t, server, "task", succeeded)

	got := requests()
	if len(got) != 3 || got[0] != got[1] {
		t.Fatalf("the service saw %q", got)
	}
	for identifier := range strings.FieldsSeq(got[0]) {
		if strings.Contains(got[2], identifier) {
			t.Errorf("the second submission used %s again", identifier)
		}
	}
}

func TestPhonesComeBackFromAProcessThatDied(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ends the programs of a process that was killed")
	}
	lab, phones := startPhones(t, phonerig.Stock)
	file := filepath.Join(t.TempDir(), "pids")
	server := rig.Start(t, rig.Command{Args: []string{"--tasks", "--phones", phones}})
	server.Call("POST /v1/tasks", `
operators: [{use: payload, phone: {script: [sh, -c, 'echo $PPID >`+file+`; sleep 1000']}}]
datasets: {d: {synthetic: {}, test_devices: 5}}
fleet: [{grade: high, dataset: d, devices: 1, bundles: 0, phones: 1}]`, http.StatusCreated)
	first := awaitPids(t, file)[0]
	pid, _ := strconv.Atoi(first)
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	rig.Until(t, "the next process gets the only phone", func() bool { return awaitPids(t, file)[0] != first })
	server.Call("POST /v1/tasks/task/stop", "", http.StatusOK)
	rig.Contains(t, server.Call("GET /v1/phones", "", http.StatusOK), `"state":"free"`)
	rig.Eventually(t, lab.Tidy)
}
