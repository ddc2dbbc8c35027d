package demo

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server"
	"github.com/simdc/deviceflow/sim/load"
	"github.com/simdc/deviceflow/sim/load/visit"
	"github.com/simdc/deviceflow/strategy"
	"github.com/simdc/deviceflow/task/queue"
)

var (
	//go:embed live/flows.yaml
	liveFlows []byte
	//go:embed live/task.yaml
	liveTask []byte
)

// liveTraffic is the requests a second that devices send to each path.
var liveTraffic = map[string]strategy.Bound{
	"/v1/update":    "mod(t, 45) < 3 ? 2000 : 0",
	"/v1/telemetry": "120 + 110*sin(t/8)",
	"/v1/logs":      "40",
	"/v1/checkin":   "60 + 50*sin(t/5)",
}

// RunLive runs a server until ctx ends, and keeps it busy with a cloud service, devices and a task.
// It sets the Proxy, Tasks and Reread of config. The shelf is a temporary folder, which is removed afterwards.
func RunLive(ctx context.Context, config server.Config) (err error) {
	proxy, err := flow.Parse("flows.yaml", liveFlows)
	if err != nil {
		return err
	}
	proxy.Shelf, err = os.MkdirTemp("", "deviceflow-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(proxy.Shelf)) }()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	var cloud Cloud
	cloud.serve(listener, answerSlowly)
	defer cloud.Close()
	proxy.Upstream = flow.URLs{"http://" + listener.Addr().String()}

	ctx, cancel := context.WithCancel(ctx)
	var devices sync.WaitGroup
	defer devices.Wait()
	defer cancel()

	config.Proxy = proxy
	config.Tasks = &server.TaskConfig{}
	config.Reread = func() (flow.Config, error) { return proxy, nil }
	tellCaller := config.Started
	config.Started = func(info server.Info) error {
		if tellCaller != nil {
			if err := tellCaller(info); err != nil {
				return err
			}
		}
		if err := startDevices(ctx, info.DeviceURL, &devices); err != nil {
			return err
		}
		source := queue.Source{Name: "task.yaml", Text: liveTask, Dir: proxy.Shelf}
		_, err := info.Queue.Submit(ctx, queue.Submission{Source: source})
		return err
	}
	return server.Run(ctx, config)
}

// answerSlowly is the live demo's cloud service. It takes some milliseconds, and refuses a few logs,
// so that the page has failed messages to show.
func answerSlowly(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // A device that has left needs no answer.
	time.Sleep(time.Duration((2 + 4*rand.ExpFloat64()) * float64(time.Millisecond)))
	if r.URL.Path == "/v1/logs" && rand.N(200) == 0 {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
}

// startDevices sends liveTraffic to a proxy until ctx ends. It adds its goroutines to running.
func startDevices(ctx context.Context, proxyURL string, running *sync.WaitGroup) error {
	for path, rate := range liveTraffic {
		compiled, err := strategy.Compile(strategy.Spec{Rate: rate}, 0)
		if err != nil {
			return err
		}
		test := load.Test{Plan: visit.Plan{
			Flow:     path,
			Strategy: compiled,
			Messages: 1e12,
			Workload: visit.Workload{Request: visit.Request{
				URL:         proxyURL + path,
				Headers:     []string{"X-Device-Id: phone-{{.Int 1 2000}}"},
				Body:        []byte(`{"seq": {{.Seq}}, "loss": {{printf "%.3f" .Float}}}`),
				ContentType: "application/json",
			}},
		}}
		running.Go(func() { _, _ = test.Run(ctx) }) // The web page shows the outcome.
	}
	return nil
}
