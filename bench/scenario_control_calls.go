//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/task/queue"
)

// A timedServer is a proxy whose calls go on a timingTable.
type timedServer struct {
	*timingTable
	*proxy
}

// timeServer times a server's start, all that can be asked of it, and its stop.
func (t *timingTable) timeServer() {
	flows := dayLongFlows(t.size(1000)-1, len(paperCurves)) // which leaves room under the limit for one more
	t.withServer("1,000 flows", flows, func(s timedServer) {
		s.timeFlows(flows[0])
		s.timeFailed()
		s.timeTasks()
	})

	dir, err := t.folder(nil)
	t.keepFirst(err)
	if t.err != nil {
		return
	}
	defer discard(dir)
	traced, err := t.tracedFlow(dir)
	t.err = err
	t.withServer("that trace and availability", []flow.Flow{traced}, func(s timedServer) {
		var shown flow.Status
		t.keepFirst(s.api.Call(t.ctx, http.MethodGet, "/v1/flows/traced", nil, &shown))
		shown.Config.MaxRate = 100
		s.call("POST /v1/plan", ": that flow", asJSON(shown.Config))
		s.call("PUT /v1/flows/traced", ": a change to it", asJSON(shown.Config))
	})
}

func (t *timingTable) withServer(with string, flows []flow.Flow, use func(timedServer)) {
	s := timedServer{timingTable: t}
	t.record("`serve`, until ready: "+with, func() (u usage, err error) {
		began := time.Now()
		if s.proxy, err = t.startProxy(t.ctx, t.sink, flows...); err == nil {
			u.seconds = time.Since(began).Seconds()
			u.memory, err = s.peakMemory()
		}
		return u, err
	})
	if s.proxy == nil {
		return
	}
	defer s.close()
	use(s)
	t.record("`serve`, from SIGTERM to its end: "+with, func() (usage, error) {
		began := time.Now()
		if err := syscall.Kill(int(s.process), syscall.SIGTERM); err != nil {
			return usage{}, err
		}
		<-s.exited
		return usage{seconds: time.Since(began).Seconds()}, nil
	})
}

func (s timedServer) timeFlows(f flow.Flow) {
	paths := []string{"/healthz", "/readyz", "/metrics", "/v1/flows", "/v1/flows?limit=50", "/v1/flows/day-0", "/v1/flows/day-0/timeline"}
	for _, path := range paths {
		s.call("GET "+path, "", "")
	}
	s.call("POST /v1/session", "", "")
	s.call("POST /v1/plan", "", asJSON(f))
	f.MaxRate = 100
	s.call("PUT /v1/flows/day-0", "", asJSON(f))
	for _, c := range flow.Commands {
		s.call("POST /v1/flows/day-0/"+string(c), "", "")
	}
	s.call("DELETE /v1/flows/day-0", "", "")
	s.command("`flows list`", "flows", "list", "--admin", s.admin)
	s.command("`flows show`", "flows", "show", "day-1", "--admin", s.admin)
}

func (s timedServer) timeFailed() {
	unused, err := freeAddress()
	s.keepFirst(err)
	if s.err != nil {
		return
	}
	f, n := forwarding("bad", flow.Ack), s.size(3000)
	f.Upstream = flow.URLs{"http://" + unused}
	refusing := &fasthttp.Server{Handler: func(c *fasthttp.RequestCtx) { c.SetStatusCode(http.StatusUnprocessableEntity) }}
	go func() { _ = refusing.ListenAndServe(unused) }() // a failure shows as messages that never fail
	defer func() { _ = refusing.Shutdown() }()

	s.call("PUT /v1/flows/bad", ": a new one", asJSON(f))
	if s.err == nil {
		_, s.err = s.runLoad(s.ctx, "http://"+s.address+pathOf(f.ID),
			"--rate", "max", "--messages", strconv.Itoa(n), "--body-size", strconv.Itoa(smallBody))
	}
	settle := func() {
		if s.err == nil {
			_, s.err = s.awaitCounts(s.ctx, f.ID, drained)
		}
	}
	settle()
	s.call("GET /v1/flows/bad/failed", ": 100 of 3,000", "")
	s.command("`flows failed`", "flows", "failed", f.ID, "--admin", s.admin)
	s.call("GET /v1/flows/bad/failed/0", "", "")
	s.call("DELETE /v1/flows/bad/failed/0", "", "")
	s.call("POST /v1/flows/bad/failed/1/resend", "", "")
	settle()
	s.call("POST /v1/flows/bad/failed/resend", ": all, which fail again meanwhile", "")
	settle()
	s.call("DELETE /v1/flows/bad/failed", ": all", "")
}

func (s timedServer) timeTasks() {
	s.call("PUT /v1/resources", "", "{cpu: 8, memory: 8GB, gpu: 1}")
	for i := 0; i < s.size(100) && s.err == nil; i++ {
		s.err = ask(s.ctx, s.api, fmt.Sprint("POST /v1/tasks?id=gpu", i), gpuTask)
	}
	s.call("POST /v1/tasks?id=ctr", ": with 100 queued", probeTask)
	if s.err == nil {
		s.err = s.await(s.ctx, func() error {
			var t queue.Task
			if err := s.api.Call(s.ctx, http.MethodGet, "/v1/tasks/ctr", nil, &t); err != nil || t.State == queue.Succeeded {
				return err
			}
			return fmt.Errorf("the task is %s", t.State)
		})
	}
	for _, path := range []string{
		"tasks", "tasks/ctr", "tasks/ctr/logs", "tasks/ctr/report", "tasks/ctr/source",
		"tasks/ctr/model", "tasks/ctr/samples", "resources", "phones",
	} {
		s.call("GET /v1/"+path, "", "")
	}
	s.call("POST /v1/allocation", "", probeTask)
	s.call("POST /v1/tasks/gpu1/stop", "", "")
	s.call("DELETE /v1/tasks/ctr", "", "")
}

// call times a request, such as "GET /v1/flows".
func (s timedServer) call(request, remark, body string) {
	s.record("`"+request+"`"+remark, func() (usage, error) {
		times := make([]float64, 1, 3)
		if strings.HasPrefix(request, "GET") {
			times = times[:3]
		}
		for i := range times {
			began := time.Now()
			if err := ask(s.ctx, s.api, request, body); err != nil {
				return usage{}, err
			}
			times[i] = time.Since(began).Seconds()
		}
		return usage{seconds: median(times)}, nil
	})
}

// ask makes a request of the control API, and reads its answer to the end.
func ask(ctx context.Context, client *api.Client, request, body string) error {
	method, path, _ := strings.Cut(request, " ")
	answer, err := client.Open(ctx, method, path, strings.NewReader(body))
	if err != nil {
		return err
	}
	defer answer.Close()
	_, err = io.Copy(io.Discard, answer)
	return err
}

func asJSON(f flow.Flow) string {
	text, _ := json.Marshal(f) // the proxy refuses an empty one
	return string(text)
}
