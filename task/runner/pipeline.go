package runner

import (
	"cmp"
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

// A link is all that lies between the devices and the cloud, with its clock.
type link interface {
	now() time.Time
	// carry returns once every letter of produce is on the shelf.
	carry(ctx context.Context, produce producer) error
	// closeRound and flush are the flow's commands.
	closeRound(ctx context.Context) error
	flush(ctx context.Context) error
	status(ctx context.Context) (dispatcher.Status, error)
	// refusal describes a message that failed.
	refusal(ctx context.Context) error
	// wait lets time pass, but not far beyond the next model. waited is how long the caller has so far.
	wait(ctx context.Context, waited time.Duration) error
}

type producer = func(ctx context.Context, send func(*fleet.Message) error) error

// proxyPatience is how long devices wait for the task's proxy, whose answers do not depend on the cloud.
const proxyPatience = 2 * time.Minute

// A realLink is a proxy of the task's own, on loopback, with a temporary shelf.
type realLink struct {
	id     string
	proxy  *flow.Proxy
	uplink fleet.Uplink
}

func listen() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

func (r *Runner) openRealLink(ctx context.Context, f flow.Flow) (*realLink, error) {
	config := flow.Config{Listen: "127.0.0.1:0", Upstream: flow.URLs{r.task.Cloud.URL}, Flows: []flow.Flow{f}}
	if r.aggregator != nil {
		l, err := listen()
		if err != nil {
			return nil, err
		}
		r.Defer(r.aggregator.Serve(l).Close)
		config.Upstream = flow.URLs{"http://" + l.Addr().String()}
	} else if service, err := url.Parse(r.task.Cloud.URL); err == nil {
		config.UpstreamHost = service.Host
	}
	store, err := embedded.OpenScratch(filepath.Join(r.scratch, "shelf"), r.log)
	if err != nil {
		return nil, err
	}
	runID := cmp.Or(r.options.RunID, rand.Text())
	proxy, err := flow.Open(ctx, config, flow.Options{Log: r.log, Store: store, IDSalt: runID})
	if err != nil {
		return nil, err
	}
	r.Defer(func() { _ = proxy.Close() }) // its shelf is thrown away
	l, err := listen()
	if err != nil {
		return nil, err
	}
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var served sync.WaitGroup
	served.Go(func() { proxy.Serve(serving, l) })
	r.Defer(func() {
		stop()
		served.Wait()
	})

	uplink := fleet.Uplink{
		URL: "http://" + l.Addr().String(), RunID: runID, Courier: r.fleet.Encoder,
		Connections: fleet.DefaultConnections, Patience: proxyPatience,
	}
	if dropsByPlace(r.strategy) {
		uplink.Connections, r.fleet.InOrder = 1, true
	}
	return &realLink{id: f.ID, proxy: proxy, uplink: uplink}, nil
}

func (*realLink) now() time.Time { return time.Now() }

func (l *realLink) carry(ctx context.Context, produce producer) error {
	return l.uplink.Carry(ctx, produce)
}

func (l *realLink) closeRound(ctx context.Context) error {
	return l.proxy.Do(ctx, l.id, flow.CloseRound)
}
func (l *realLink) flush(ctx context.Context) error { return l.proxy.Do(ctx, l.id, flow.Flush) }

func (l *realLink) status(ctx context.Context) (dispatcher.Status, error) {
	status, err := l.proxy.Flow(ctx, l.id)
	return status.Status, err
}

func (l *realLink) refusal(ctx context.Context) error {
	page, err := l.proxy.Failed(ctx, l.id, 0, 1)
	if err != nil || len(page.Failed) == 0 {
		return errors.Join(errors.New("its answer is not known"), err)
	}
	return fmt.Errorf("it answered with status %d for device %s", page.Failed[0].Status, page.Failed[0].Device)
}

// wait polls less and less often, so that it adds about a twentieth to any wait.
func (*realLink) wait(ctx context.Context, waited time.Duration) error {
	select {
	case <-time.After(min(max(waited/20, time.Millisecond), 100*time.Millisecond)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// dropsByPlace reports whether a message's place in its round, and not its key alone, can decide that it is lost.
// In a schedule the place also sets the message's time, on which a chance or a device's windows may depend.
func dropsByPlace(compiled *strategy.Strategy) bool {
	s := compiled.Spec()
	byTime := func(c *strategy.Chance) bool {
		_, notNumber := strconv.ParseFloat(string(cmp.Or(c, strategy.Lose(0)).P), 64)
		return notNumber != nil
	}
	byWindow := func(c *strategy.Chance, discard strategy.Amount) bool {
		return discard != "" || byTime(c) || c != nil && len(s.Points)+len(s.Curves) > 1
	}
	return compiled.Scheduled() && (s.Availability != nil || byTime(s.Dropout)) ||
		cmp.Or(s.Leftover, strategy.LeftoverSend) != strategy.LeftoverSend ||
		slices.ContainsFunc(s.Points, func(p strategy.Point) bool { return byWindow(p.Dropout, p.Discard) }) ||
		slices.ContainsFunc(s.Curves, func(c strategy.Curve) bool { return byWindow(c.Dropout, c.Discard) })
}
