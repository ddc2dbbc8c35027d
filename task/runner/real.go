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
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf/embedded"
	"github.com/simdc/deviceflow/sim/aggregator"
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
	runner *Runner
	flowID string
	proxy  *flow.Proxy
	uplink fleet.Uplink

	// inFlow has the *turn of each message that has been sent and has met no fate, by [fleet.Message.Device].
	inFlow sync.Map

	// Where rounds overlap, each batch is played by a goroutine of playing, until the context overlapping ends.
	// The first error ends that context, and is its cause.
	playing     sync.WaitGroup
	overlapping context.Context
	abort       context.CancelCauseFunc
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
	p := &realPipeline{runner: r, flowID: f.ID}
	proxy, address, err := r.startProxy(ctx, config, flow.Options{IDSalt: runID, Observe: p.observe, ProfileOf: r.flowProfile})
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
	p.proxy, p.uplink = proxy, uplink
	p.overlapping, p.abort = context.WithCancelCause(ctx)
	r.Defer(p.stop)
	return p, nil
}

// startProxy starts a proxy that serves until the run ends, and returns it with its address.
func (r *Runner) startProxy(ctx context.Context, config flow.Config, options flow.Options) (*flow.Proxy, net.Addr, error) {
	store, err := embedded.OpenScratch(filepath.Join(r.scratch, "shelf"), r.log)
	if err != nil {
		return nil, nil, err
	}
	options.Log, options.Store = r.log, store
	proxy, err := flow.Open(ctx, config, options)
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

func (p *realPipeline) start(ctx context.Context, b batch) error {
	if !p.runner.task.RoundsOverlap() {
		return p.carry(ctx, b)
	}
	p.playing.Go(func() {
		if err := p.carry(p.overlapping, b); err != nil {
			p.abort(err)
		}
	})
	return nil
}

func (p *realPipeline) stop() {
	p.abort(nil)
	p.playing.Wait()
}

// carry plays a batch, and returns once all its messages are on the shelf.
func (p *realPipeline) carry(ctx context.Context, b batch) error {
	var messages atomic.Int64
	uplink := p.uplink
	uplink.Connections = min(uplink.Connections, len(b.turns))
	err := uplink.Send(ctx, func(ctx context.Context, post func(*fleet.Message) error) error {
		return p.play(ctx, b, func(t *turn, m *fleet.Message) error {
			messages.Add(1)
			p.runner.ledger.sent(t, updateSize(m))
			p.inFlow.Store(m.Device, t)
			return post(m)
		})
	})
	if err == nil {
		p.runner.ledger.reported(b.round, int(messages.Load()))
	}
	return err
}

// play plays a batch, and calls send when each message is to reach the proxy.
func (p *realPipeline) play(ctx context.Context, b batch, send func(*turn, *fleet.Message) error) error {
	r := p.runner
	if !r.task.WaitsOutTimes() {
		return r.play(ctx, b, func(*turn) time.Duration { return r.elapsed() }, send)
	}
	whenReady := func(t *turn) time.Duration { return max(t.Ready, r.elapsed()) }
	held := &outbox{now: r.elapsed, changed: notify.New()}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return held.run(ctx, send) })
	group.Go(func() error {
		defer held.close()
		return r.play(ctx, b, whenReady, func(t *turn, m *fleet.Message) error {
			held.add(whenReady(t)+r.uploadTime(t, m), t, m)
			return nil
		})
	})
	return group.Wait()
}

// takeTurn returns the turn of a device's message that has met its fate, or nil if it has been taken before.
func (p *realPipeline) takeTurn(device string) *turn {
	stored, _ := p.inFlow.LoadAndDelete(device)
	t, _ := stored.(*turn)
	return t
}

func (p *realPipeline) turnOf(receipt aggregator.Receipt) *turn {
	return p.takeTurn(fleet.EscapeDeviceID(receipt.Device))
}

// observe tells the ledger what the flow has done with a message. The built-in cloud reports deliveries itself.
func (p *realPipeline) observe(result *dispatcher.Result) {
	dropped := result.Fate == dispatcher.Dropped
	if !dropped && (result.Fate != dispatcher.Delivered || p.runner.aggregator != nil) {
		return
	}
	switch t := p.takeTurn(string(result.Device)); {
	case t == nil:
	case dropped:
		p.runner.ledger.dropped(t, result.Planned.Sub(result.Sent))
	default:
		p.runner.ledger.delivered(t)
	}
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
func (p *realPipeline) wait(ctx context.Context, until, waited time.Duration) error {
	poll := min(max(waited/20, time.Millisecond), 100*time.Millisecond)
	select {
	case <-time.After(min(poll, until-p.runner.elapsed())):
	case <-p.runner.ledger.news:
	case <-p.overlapping.Done():
	case <-ctx.Done():
	}
	return cmp.Or(context.Cause(ctx), context.Cause(p.overlapping))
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
