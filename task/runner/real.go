package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/shelf/embedded"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/strategy"
)

const (
	// proxyTimeout is how long devices wait for the task's proxy, whose answers do not depend on the cloud.
	proxyTimeout = 2 * time.Minute
	// anyLoopbackPort is where the task's proxy and the built-in cloud listen.
	anyLoopbackPort = "127.0.0.1:0"
)

// A realPipeline is the [pipeline] of the real clock: a proxy of the task's own, on loopback, with a temporary shelf.
type realPipeline struct {
	flowID string
	proxy  *flow.Proxy
	uplink fleet.Uplink
}

func (r *Runner) openRealPipeline(ctx context.Context, f flow.Flow) (*realPipeline, error) {
	config := flow.Config{Listen: anyLoopbackPort, Upstream: flow.URLs{r.task.Cloud.URL}, Flows: []flow.Flow{f}}
	if r.aggregator != nil {
		l, err := net.Listen("tcp", anyLoopbackPort)
		if err != nil {
			return nil, err
		}
		r.Defer(r.aggregator.Serve(l).Close)
		config.Upstream = flow.URLs{"http://" + l.Addr().String()}
	} else if service, err := url.Parse(r.task.Cloud.URL); err == nil {
		config.UpstreamHost = service.Host
	}

	runID := r.options.RunID
	if runID == "" {
		runID = rand.Text()
	}
	proxy, address, err := r.startProxy(ctx, config, runID)
	if err != nil {
		return nil, err
	}
	uplink := fleet.Uplink{
		URL:         "http://" + address.String(),
		RunID:       runID,
		Encoder:     r.fleet.Encoder,
		Connections: fleet.DefaultConnections,
		RetryFor:    proxyTimeout,
	}
	if dropsByPosition(r.strategy) { // For the same devices to be dropped in each run, they must arrive in the same order.
		uplink.Connections = 1
		r.fleet.InOrder = true
	}
	return &realPipeline{flowID: f.ID, proxy: proxy, uplink: uplink}, nil
}

// startProxy starts a proxy that serves until the run ends, and returns it with its address.
func (r *Runner) startProxy(ctx context.Context, config flow.Config, runID string) (*flow.Proxy, net.Addr, error) {
	store, err := embedded.OpenScratch(filepath.Join(r.scratch, "shelf"), r.log)
	if err != nil {
		return nil, nil, err
	}
	proxy, err := flow.Open(ctx, config, flow.Options{Log: r.log, Store: store, IDSalt: runID})
	if err != nil {
		return nil, nil, err
	}
	r.Defer(func() { _ = proxy.Close() }) // The proxy's shelf is thrown away.
	l, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, nil, err
	}
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var served sync.WaitGroup
	served.Go(func() { proxy.Serve(serving, l) })
	r.Defer(func() {
		stop()
		served.Wait()
	})
	return proxy, l.Addr(), nil
}

func (*realPipeline) now() time.Time { return time.Now() }

func (p *realPipeline) carry(ctx context.Context, produce producer) error {
	return p.uplink.Send(ctx, produce)
}

func (p *realPipeline) closeRound(ctx context.Context) error {
	return p.proxy.Do(ctx, p.flowID, flow.CloseRound)
}

func (p *realPipeline) flush(ctx context.Context) error {
	return p.proxy.Do(ctx, p.flowID, flow.Flush)
}

func (p *realPipeline) status(ctx context.Context) (dispatcher.Status, error) {
	status, err := p.proxy.Flow(ctx, p.flowID)
	return status.Status, err
}

func (p *realPipeline) describeFailure(ctx context.Context) error {
	page, err := p.proxy.Failed(ctx, p.flowID, 0, 1)
	if err != nil || len(page.Failed) == 0 {
		return errors.Join(errors.New("its answer is not known"), err)
	}
	return fmt.Errorf("it answered with status %d for device %s", page.Failed[0].Status, page.Failed[0].Device)
}

// wait sleeps longer the longer its caller has waited, so that polling adds about a twentieth to any wait.
func (*realPipeline) wait(ctx context.Context, waited time.Duration) error {
	select {
	case <-time.After(min(max(waited/20, time.Millisecond), 100*time.Millisecond)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// dropsByPosition reports whether a message's position in its round, and not its key alone, can decide that it is lost.
func dropsByPosition(compiled *strategy.Strategy) bool {
	s := compiled.Spec()
	// In a schedule the position sets a message's time, on which a chance or a device's availability may depend.
	if compiled.Scheduled() && (s.Availability != nil || variesWithTime(s.Dropout)) {
		return true
	}
	if s.Leftover != "" && s.Leftover != strategy.LeftoverSend {
		return true
	}
	// The position also picks the point or the curve that sends a message, and each may lose messages in its own way.
	severalParts := len(s.Points)+len(s.Curves) > 1
	partDrops := func(dropout *strategy.Chance, discard strategy.Amount) bool {
		return discard != "" || variesWithTime(dropout) || dropout != nil && severalParts
	}
	return slices.ContainsFunc(s.Points, func(p strategy.Point) bool { return partDrops(p.Dropout, p.Discard) }) ||
		slices.ContainsFunc(s.Curves, func(c strategy.Curve) bool { return partDrops(c.Dropout, c.Discard) })
}

// variesWithTime reports whether a chance is a formula, and not a plain number.
func variesWithTime(c *strategy.Chance) bool {
	if c == nil {
		return false
	}
	_, err := strconv.ParseFloat(string(c.P), 64)
	return err != nil
}
