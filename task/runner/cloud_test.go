package runner_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/task/cloud"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/runner"
)

func TestTheAggregatorAsTheUsersOwnService(t *testing.T) {
	job := tasktest.Small(t, "payload=reference", "storage=results")
	service, err := cloud.ForTask(t.Context(), job, aggregator.Rule{Samples: 1000}, "")
	l, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || listenErr != nil {
		t.Fatal(err, listenErr)
	}
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	versions := make(chan cloud.Version, 3)
	serving.Go(func() {
		if err := service.Serve(ctx, l, func(v cloud.Version) error { versions <- v; return nil }); err != nil {
			t.Error(err)
		}
	})

	result := tasktest.Succeed(t, tasktest.Changed(t, job, "cloud.url=http://"+l.Addr().String()))
	checkClose(t, result.Model, tasktest.Succeed(t, tasktest.Small(t)).Model.Weights)
	for _, round := range result.Rounds {
		if v := <-versions; v.Version != round.Version || *v.AUC != *round.AUC || round.Updates != 100 {
			t.Errorf("the service says %v\nand the fleet %v", v, round)
		}
	}
}

// ownService answers updates with a status, and always has the same model, or none if its size is 0.
func ownService(t *testing.T, size int, update func(*http.Request) int) string {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case r.Method == http.MethodPost:
			w.WriteHeader(update(r))
		case size == 0:
			http.NotFound(w, r)
		default:
			fmt.Fprintf(w, `{"version": 5, "size": %d}`, size)
		}
	}))
	t.Cleanup(server.Close)
	return "cloud.url=" + server.URL
}

func TestAServiceWithoutAModelGetsEveryMessage(t *testing.T) {
	var url string
	requests := 0
	url = ownService(t, 0, func(r *http.Request) int {
		var m aggregator.Message
		err := json.NewDecoder(r.Body).Decode(&m)
		key := fmt.Sprintf("task/%d/%s", m.Round, m.Device)
		name := r.Header.Get("X-Message-Name")
		if err != nil || len(m.Data) != 300_000 || name != key || !strings.HasSuffix(url, "//"+r.Host) {
			t.Errorf("%s with %d bytes of data and %v: %v", key, len(m.Data), r.Header, err)
		}
		requests++
		if requests == 3 {
			return http.StatusServiceUnavailable
		}
		return http.StatusNoContent
	})
	result := tasktest.Succeed(t, tasktest.Small(t, url, "sample=0.05", "operators=[{use: payload, with: {size: 300KB}}]"))
	if last := result.Rounds[2]; last.Updates != 5 || last.AUC != nil {
		t.Errorf("got %v", last)
	}
}

func TestASmallServiceIsNotOverrun(t *testing.T) {
	var open atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		defer open.Add(-1)
		if n := open.Add(1); n > 2 {
			t.Errorf("%d messages came at once", n)
		}
		time.Sleep(time.Millisecond)
	}))
	defer server.Close()
	tasktest.Succeed(t, tasktest.Small(t, "cloud.url="+server.URL, "cloud.connections=2", "rounds=1", "operators=[{use: payload}]"))
}

func TestAServiceThatDoesNotPlayAlongFailsTheTask(t *testing.T) {
	for _, c := range []struct {
		size, status int
		want         string
	}{
		{4096, 200, "gave up on the cloud after 2s (cloud.timeout): the model at"},
		{4096, 503, "it took no message in that time, and 5 are waiting"},
		{4096, 422, "the cloud refused a message: it answered with status 422 for device ads/"},
		{99, 200, "model_size: is 4096, and the service's model has 99 weights"},
		{0, 200, "the service has no model"},
	} {
		t.Run(fmt.Sprint(c.size, c.status), func(t *testing.T) {
			t.Parallel()
			job := tasktest.Small(t, ownService(t, c.size, func(*http.Request) int { return c.status }), "sample=0.05")
			if c.status != 422 && c.size == 4096 {
				job = tasktest.Changed(t, job, "cloud.timeout=2s")
			}
			if _, err := runner.Run(t.Context(), job, runner.Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestAServiceThatHangsNamesTheTimeout(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	_, err := runner.Run(t.Context(), tasktest.Small(t, "cloud.url="+server.URL, "cloud.timeout=20ms"), runner.Options{})
	if err == nil || !strings.Contains(err.Error(), "/v1/model: no answer within 20ms (cloud.timeout)") {
		t.Errorf("got %v", err)
	}
}
