// Package demo runs the whole path in one process, on real sockets: devices, the proxy, and a cloud
// service that notes when each message reaches it.
package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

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

	var arrivals []time.Time
	cloud := StartCloud(cloudListener, func() { arrivals = append(arrivals, time.Now()) })
	defer cloud.Close()

	config := flow.Config{Upstream: flow.URLs{"http://" + cloudListener.Addr().String()}, Shelf: dir, Flows: []flow.Flow{{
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
	devices := Devices{URL: "http://" + proxyListener.Addr().String() + "/v1/update", Count: o.Devices, Connections: connections}
	answers, err := devices.Report(ctx, func(done int) { o.Progress("devices report", done) })
	if err != nil {
		return nil, err
	}
	if answers[http.StatusAccepted] != o.Devices {
		return nil, fmt.Errorf("the proxy did not accept every message; by status: %v", answers)
	}
	closed := time.Now()
	if err := release(ctx, proxy, o); err != nil {
		return nil, err
	}
	s, dice, err := config.Strategy(0)
	if err != nil {
		return nil, err
	}
	cloud.Close()
	result := compare(s, dice, o.Devices, closed, arrivals)
	result.AcceptSeconds = closed.Sub(began).Seconds()
	return result, nil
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
