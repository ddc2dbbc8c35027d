// Package demo runs the whole path in one process, on real sockets: devices, the proxy, and a cloud
// service that notes when each message reaches it.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

// connections is the size of the pool that the devices share.
const connections = 64

// Options say what to demonstrate.
type Options struct {
	Flow    flow.Flow // only its id, strategy and seed are used
	Devices int
	// Progress is told how many messages a stage has dealt with so far.
	Progress func(stage string, done int)
}

// Run sends one message from each device through a proxy, and compares what arrives with the plan.
func Run(ctx context.Context, o Options) (_ *Result, err error) {
	cloudListener, cloudErr := net.Listen("tcp", "127.0.0.1:0")
	proxyListener, proxyErr := net.Listen("tcp", "127.0.0.1:0")
	dir, dirErr := os.MkdirTemp("", "deviceflow-demo-")
	if err := errors.Join(cloudErr, proxyErr, dirErr); err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	defer proxyListener.Close()

	service := &cloud{}
	server := &http.Server{Handler: service, ReadHeaderTimeout: time.Minute}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { _ = server.Serve(cloudListener) }) // it ends with Close
	defer server.Close()

	config := flow.Config{Upstream: "http://" + cloudListener.Addr().String(), Shelf: dir, Flows: []flow.Flow{{
		ID: o.Flow.ID, Strategy: o.Flow.Strategy, Seed: o.Flow.Seed, Reply: flow.Ack, Round: strategy.Round{Manual: true},
	}}}
	proxy, err := flow.Open(ctx, config, flow.Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	serving, stop := context.WithCancel(ctx)
	var served sync.WaitGroup
	served.Go(func() { proxy.Serve(serving, proxyListener) })
	defer func() {
		stop()
		served.Wait()
		err = errors.Join(err, proxy.Close())
	}()

	began := time.Now()
	if err := report(ctx, "http://"+proxyListener.Addr().String()+"/v1/update", o); err != nil {
		return nil, err
	}
	closed := time.Now()
	if err := release(ctx, proxy, o); err != nil {
		return nil, err
	}
	s, dice, err := config.Strategy(0)
	if err != nil {
		return nil, err
	}
	result := compare(s, dice, o.Devices, closed, service.arrivals())
	result.AcceptSeconds = closed.Sub(began).Seconds()
	return result, nil
}

// report has every device send its update.
func report(ctx context.Context, url string, o Options) error {
	transport := &http.Transport{MaxIdleConnsPerHost: connections}
	defer transport.CloseIdleConnections()
	devices, ctx := errgroup.WithContext(ctx)
	devices.SetLimit(connections)
	for device := 0; device < o.Devices && ctx.Err() == nil; device++ {
		devices.Go(func() error {
			body := fmt.Sprintf(`{"device": %d, "weights": [0.12, -0.5, 0.33]}`, device)
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
			if err != nil {
				return err
			}
			answer, err := transport.RoundTrip(request)
			if err != nil {
				return err
			}
			defer answer.Body.Close()
			text, err := io.ReadAll(answer.Body)
			if err == nil && answer.StatusCode != http.StatusAccepted {
				err = fmt.Errorf("device %d got %s: %s", device, answer.Status, text)
			}
			return err
		})
		o.Progress("devices report", device+1)
	}
	return devices.Wait()
}

// release closes the round and waits for it to end.
func release(ctx context.Context, proxy *flow.Proxy, o Options) error {
	if err := proxy.Do(ctx, o.Flow.ID, flow.CloseRound); err != nil {
		return err
	}
	for tick := time.Tick(100 * time.Millisecond); ; {
		status, err := proxy.Flow(ctx, o.Flow.ID)
		if err != nil {
			return err
		}
		if o.Progress("the proxy releases", int(status.Released)); status.Empty() {
			return nil
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// cloud is the service behind the proxy.
type cloud struct {
	mu      sync.Mutex
	arrived []time.Time
}

func (c *cloud) ServeHTTP(http.ResponseWriter, *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.arrived = append(c.arrived, time.Now())
}

func (c *cloud) arrivals() []time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.arrived
}
