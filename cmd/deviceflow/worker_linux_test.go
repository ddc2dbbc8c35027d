package main_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/rayrig"
	"github.com/simdc/deviceflow/sim/ray"
)

const onRay = "ray: " + rayrig.Address + "\n"

type rayJob struct {
	ID      string `json:"submission_id"`
	Status  string `json:"status"`
	Node    string `json:"driver_node_id"`
	Runtime struct {
		Variables map[string]string `json:"env_vars"`
	} `json:"runtime_env"`
}

func liveJobs(t *testing.T) (jobs []rayJob) {
	t.Helper()
	answer, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(rayrig.Address + "/api/jobs/")
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	if err := json.NewDecoder(answer.Body).Decode(&jobs); err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(jobs, func(j rayJob) bool { return j.Status != "PENDING" && j.Status != "RUNNING" })
}

// workers lists the processes of the cluster's workers. The test has a namespace of its own, so all processes are its own.
func workers(t *testing.T) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); bytes.Equal(line, []byte(rig.Binary(t)+"\x00worker\x00")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func awaitWorkers(t *testing.T, n int) (jobs []rayJob) {
	t.Helper()
	rig.Eventually(t, func() error {
		jobs = liveJobs(t)
		pending := slices.ContainsFunc(jobs, func(j rayJob) bool { return j.Status != "RUNNING" })
		if len(jobs) != n || len(workers(t)) != n || pending {
			return fmt.Errorf("there are the jobs %+v and the processes %v, want %d", jobs, workers(t), n)
		}
		return nil
	})
	return jobs
}

// The parts share a cluster of two nodes with a core each, which is slow to start.
func TestOnRay(t *testing.T) {
	program.Slow(t)
	if !rayrig.Enter(t, 1, 1) {
		return
	}
	start := func(t *testing.T) *rig.Process {
		t.Cleanup(func() { awaitWorkers(t, 0) })
		return rig.Start(t, rig.Command{Args: strings.Fields("--tasks --cpu 0")})
	}
	endless := strings.Replace(learning, "rounds: 4", "rounds: 10000", 1) + onRay

	t.Run("the same model as a local run", func(t *testing.T) {
		p := start(t)
		p.Call("POST /v1/tasks?id=a", learning+onRay, http.StatusCreated)
		wantAsLocal(t, p, awaitTaskUntil(t, p, "a", succeeded), learning)
		wantNothingFrozen(t, p)
	})

	t.Run("tensors and the devices' state", func(t *testing.T) {
		p, file := start(t), countingTask(t, 3)
		p.Call("POST /v1/tasks?id=t", file+onRay, http.StatusCreated)
		wantTensorsAsLocal(t, p, awaitTaskUntil(t, p, "t", succeeded), file)
	})

	t.Run("also when a worker is killed mid-round", func(t *testing.T) {
		p, long := start(t), strings.Replace(learning, "rounds: 4", "rounds: 12", 1)
		p.Call("POST /v1/tasks?id=b", long+onRay, http.StatusCreated)
		if jobs := awaitWorkers(t, 2); jobs[0].Node == jobs[1].Node {
			t.Errorf("both workers are on one node: %+v", jobs)
		}
		awaitTaskUntil(t, p, "b", midRound(3))
		if err := syscall.Kill(workers(t)[0], syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		wantAsLocal(t, p, awaitTaskUntil(t, p, "b", succeeded), long)
		rig.Contains(t, p.Call("GET /v1/tasks/b/logs", "", http.StatusOK), "a worker is lost")
	})

	t.Run("capacity, credentials and stopping", func(t *testing.T) {
		p := start(t)
		rig.Contains(t, p.Call("POST /v1/tasks", strings.Replace(endless, "bundles: 2", "bundles: 3", 1), http.StatusBadRequest),
			"could never fit", "it needs 3 and can have 2")
		rig.Contains(t, p.Call("POST /v1/tasks", strings.Replace(endless, "bundles: 2", "bundles_per_device: 2", 1), http.StatusBadRequest),
			"none of the 2 nodes")
		p.Call("POST /v1/tasks?id=c", strings.Replace(endless, ", bundles: 2", "", 1), http.StatusCreated)
		rig.Contains(t, p.Call("POST /v1/tasks?id=d", endless, http.StatusCreated), "other tasks have frozen cpu on "+rayrig.Address)
		rig.Contains(t, p.Call("GET /v1/resources", "", http.StatusOK), `"cluster":"`+rayrig.Address+`","capacity":2,"frozen":2,"free":0`)
		p.Call("POST /v1/tasks/d/stop", "", http.StatusOK)

		given := awaitWorkers(t, 2)[0].Runtime.Variables
		awaitTaskUntil(t, p, "c", midRound(3))
		for _, credential := range []string{given[ray.CredentialVariable], strings.Repeat("A", len(given[ray.CredentialVariable]))} {
			worker := exec.CommandContext(t.Context(), rig.Binary(t), "worker")
			worker.Env = []string{ray.GatewayVariable + "=" + given[ray.GatewayVariable], ray.CredentialVariable + "=" + credential}
			out, _ := worker.CombinedOutput()
			rig.Contains(t, string(out), "turned this worker away")
		}
		rig.Contains(t, p.Call("POST /v1/tasks/c/stop", "", http.StatusOK), `"state":"stopped"`)
		awaitWorkers(t, 0)
		wantNothingFrozen(t, p)

		p.Call("POST /v1/tasks?id=e", endless, http.StatusCreated)
		awaitWorkers(t, 2)
		p.Kill() // its workers end by themselves
	})

	t.Run("a device that brings down every worker fails its task", func(t *testing.T) {
		p := start(t)
		p.Call("POST /v1/tasks?id=g", `
operators: [{run: [sh, -c, 'kill -9 $PPID']}]
datasets: {d: {synthetic: {}}}
fleet: [{grade: g, dataset: d, devices: 1}]
`+onRay, http.StatusCreated)
		rig.Contains(t, awaitTaskUntil(t, p, "g", failed).Error, "no Ray worker is left")
	})

	t.Run("programs get their files, and their failures come back", func(t *testing.T) {
		p, dir := start(t), t.TempDir()
		for name, text := range map[string]string{
			"task.yaml": "id: f\nfiles: [lib]\noperators: [{run: [./op.sh]}]\n" +
				"datasets: {d: {synthetic: {rows_per_device: 1}, test_devices: 0}}\npayload: reference\nstorage: " +
				t.TempDir() + "\nfleet: [{grade: g, dataset: d, devices: 10, tolerate: 1, bundles: 1}]\n" + onRay,
			"op.sh": "#!/bin/sh\ncat lib/hello >&2\nread -r line; echo 'no more' >&2; test -e ran || { touch ran; exit 3; }\n" +
				"printf '%s\\n' \"$line\"; exec cat\n",
			"lib/hello": "hello from a file\n",
		} {
			_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		t.Setenv("DEVICEFLOW_TOKEN", rig.Token)
		submit := exec.CommandContext(t.Context(), rig.Binary(t), "tasks", "submit", "--admin", p.Admin, filepath.Join(dir, "task.yaml"))
		if out, err := submit.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		result, err := json.Marshal(awaitTaskUntil(t, p, "f", succeeded).Result)
		if err != nil {
			t.Fatal(err)
		}
		rig.Contains(t, string(result), `"delivered":9`, `"failed":1`, `no more`)
		rig.Contains(t, p.Call("GET /v1/tasks/f/logs", "", http.StatusOK), "hello from a file")
	})
}
