package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/sim/load"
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

// A Live is all that stands around a proxy to keep it busy: a cloud service, devices and a task.
type Live struct {
	Config flow.Config // for the proxy; its shelf is a temporary folder

	cloud   Cloud
	stop    context.CancelFunc
	playing sync.WaitGroup
}

// NewLive starts the cloud service on a free loopback port. Close it after the proxy.
func NewLive() (l *Live, err error) {
	l = &Live{stop: func() {}}
	if l.Config, err = flow.Parse("flows.yaml", liveFlows); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	if l.Config.Shelf, err = os.MkdirTemp("", "deviceflow-demo-"); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	l.Config.Upstream = flow.URLs{"http://" + listener.Addr().String()}
	l.cloud.serve(listener, answerSlowly)
	return l, nil
}

// answerSlowly takes some milliseconds, and refuses a few logs, so that there is something to look into.
func answerSlowly(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // a device that has left needs no answer
	time.Sleep(time.Duration((2 + 4*rand.ExpFloat64()) * float64(time.Millisecond)))
	if r.URL.Path == "/v1/logs" && rand.N(200) == 0 {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
}

// Play submits the task, and has devices send to the proxy until ctx ends.
func (l *Live) Play(ctx context.Context, proxy net.Addr, tasks *queue.Manager) error {
	ctx, l.stop = context.WithCancel(ctx)
	for path, rate := range liveTraffic {
		s, err := strategy.Compile(strategy.Spec{Rate: rate}, 0)
		if err != nil {
			return err
		}
		test := load.Test{Flow: path, Strategy: s, Messages: 1e12, Request: load.Request{
			URL: fmt.Sprintf("http://%v%s", proxy, path), Headers: []string{"X-Device-Id: phone-{{.Int 1 2000}}"},
			Body: []byte(`{"seq": {{.Seq}}, "loss": {{printf "%.3f" .Float}}}`), ContentType: "application/json",
		}}
		l.playing.Go(func() { _, _ = test.Run(ctx) }) // what comes of it is on the page
	}
	_, err := tasks.Submit(ctx, queue.Submission{Source: queue.Source{Name: "task.yaml", Text: liveTask, Dir: l.Config.Shelf}})
	return err
}

// Close stops everything, and removes the shelf.
func (l *Live) Close() error {
	l.stop()
	l.cloud.Close()
	l.playing.Wait()
	return os.RemoveAll(l.Config.Shelf)
}
