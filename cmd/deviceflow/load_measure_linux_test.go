package main_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/rayrig"
)

func TestSIGHUPEndsALoadTestWithItsResults(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	// env undoes a nohup that the tests themselves may run under.
	p := rig.Launch(t, rig.Command{
		Wrap:    []string{"env", "--default-signal=HUP"},
		Instead: []string{"load", up.URL, "--rate", "20", "--over", "1h", "-o", "results.csv.gz"},
	})
	rig.Until(t, "a request has come", func() bool { return len(up.Received()) > 0 })
	p.Signal(syscall.SIGHUP)
	if status := p.Wait(); status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
	rig.Contains(t, output(t, p.Command.Dir, "report", "results.csv.gz"), "Interrupted after ", " of 72,000 requests.")
}

// senderProcesses lists the processes of a load test's senders. The test has a namespace of its own, so all are its own.
func senderProcesses(t *testing.T) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); string(line) == rig.Binary(t)+"\x00worker\x00load\x00" {
			pids = append(pids, expect.Must(strconv.Atoi(filepath.Base(filepath.Dir(path)))))
		}
	}
	return pids
}

// The parts share a cluster of two nodes, which is slow to start. Either node has room for both senders.
func TestLoadOnRay(t *testing.T) {
	program.Slow(t)
	if !rayrig.Enter(t, 2, 2) {
		return
	}
	awaitNoSenders := func(t *testing.T) {
		rig.Until(t, "the senders have gone", func() bool { return len(senderProcesses(t))+len(liveJobs(t)) == 0 })
	}

	t.Run("one plan, with each device on one node", func(t *testing.T) {
		defer awaitNoSenders(t)
		var mu sync.Mutex
		var heard []string
		var jobs []rayJob
		parityAt := map[string]int{} // of the devices on each connection
		service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if jobs == nil {
				jobs = liveJobs(t)
			}
			heard = append(heard, r.URL.Path+" "+r.Header.Get("X-Token"))
			parity := expect.Must(strconv.Atoi(strings.TrimPrefix(r.Header.Get("X-Token"), "t"))) % 2
			if before, seen := parityAt[r.RemoteAddr]; seen && before != parity {
				t.Errorf("one sender has both odd and even devices")
			}
			parityAt[r.RemoteAddr] = parity
		}))
		defer service.Close()

		dir := t.TempDir()
		expect.Must(0, os.WriteFile(filepath.Join(dir, "devices.csv"), []byte("device,token\na,t0\nb,t1\nc,t2\nd,t3\n"), 0o600))
		scenario := fmt.Sprintf(`steps: [{name: post, url: "%s/{{.Seq}}", headers: {X-Token: "{{.Data.token}}"}}]`, service.URL)
		expect.Must(0, os.WriteFile(filepath.Join(dir, "visit.yaml"), []byte(scenario), 0o600))
		var summary struct {
			Plan        string
			Planned, OK int
			PlannedRate float64 `json:"planned_rate"`
		}
		args := "load --scenario visit.yaml --devices devices.csv --rate 50 --over 2s --max-lateness 1m -o results.jsonl --json --ray "
		expect.Must(0, json.Unmarshal([]byte(output(t, dir, strings.Fields(args+rayrig.Address)...)), &summary))
		if summary.Planned != 100 || summary.OK != 100 || summary.PlannedRate != 50 || !strings.Contains(summary.Plan, "2 Ray nodes") {
			t.Errorf("the summary is %+v", summary)
		}
		output(t, dir, "report", "results.jsonl", "--expect", "steps.post.ok == 100")

		mu.Lock()
		defer mu.Unlock()
		for i := range 100 {
			if want := fmt.Sprintf("/%d t%d", i, i%4); !slices.Contains(heard, want) || len(heard) != 100 {
				t.Fatalf("the service heard %q, which lacks %q or has too many", heard, want)
			}
		}
		if len(jobs) != 2 || jobs[0].Node == jobs[1].Node {
			t.Errorf("the jobs were %+v", jobs)
		}
	})

	t.Run("a lost node fails the test", func(t *testing.T) {
		defer awaitNoSenders(t)
		up := rig.NewUpstream(t)
		p := rig.Launch(t, rig.Command{Instead: strings.Fields("load --rate 20 --over 1h --json --ray " + rayrig.Address + " " + up.URL)})
		for deadline := time.Now().Add(2 * time.Minute); len(up.Received()) == 0; time.Sleep(100 * time.Millisecond) {
			if p.Ended() || time.Now().After(deadline) {
				t.Fatalf("no request has come: %s", p.Log)
			}
		}
		expect.Must(0, syscall.Kill(senderProcesses(t)[0], syscall.SIGKILL))
		if status := p.Wait(); status != 1 {
			t.Errorf("exit status %d, want 1", status)
		}
		rig.Contains(t, p.Log.String(), "The sender on the node 127.0.0.1", "was lost")
	})
}
