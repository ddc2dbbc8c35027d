package flow

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter"
)

// A flow is a Flow at work. It is its dispatcher's Sender.
type flow struct {
	id         string
	proxy      *Proxy
	log        *slog.Logger
	shelf      shelf.Shelf
	appender   *shelf.Appender
	held       sorter.FlowState
	delivering atomic.Int64
	wanted     time.Time // since when another replica has kept it from this one; guarded by Proxy.changing
	retryAt    time.Time // when to read a damaged state again; likewise

	settings atomic.Pointer[settings]
	duty     atomic.Pointer[duty] // nil unless this process dispatches the flow
}

type settings struct {
	*compiled
	record  record
	stored  []byte
	summary string
	etag    string
	route   *sorter.Route
	// unreadable means that the record is damaged. Then only the flow's id and record.Stopped are known.
	unreadable bool
}

func (s *settings) takesRequests() bool { return !s.record.Draining && !s.unreadable }

func (f *flow) open(ctx context.Context) (err error) {
	if f.shelf, err = f.proxy.store.Shelf(ctx, f.id); err == nil {
		f.appender, err = shelf.NewAppender(ctx, f.shelf, 0)
	}
	return err
}

func (f *flow) configure(c *compiled, r record, stored []byte, pool *upstream.Pool) {
	f.appender.SetLimit(int64(c.Limits.ShelvedBytes))
	f.settings.Store(&settings{compiled: c, record: r, stored: stored, etag: etagOf(r), summary: c.dispatch.Strategy.Describe(), route: &sorter.Route{
		Flow: f.id, Matcher: c.matcher, Key: c.key, Device: c.device, Appender: f.appender, State: &f.held, Stopped: r.Stopped != "",
		AckReply: c.ackReply, DropReply: c.dropReply, ResendPause: time.Duration(c.ResendPause),
		Hold: c.Reply == Hold, Upstream: pool, MaxHold: time.Duration(c.MaxHold), NoMaxHold: c.noMaxHold,
		MaxHeld: c.Limits.Held, MaxHeldBytes: int64(c.Limits.ShelvedBytes),
	}})
	if d := f.duty.Load(); d != nil {
		d.Configure(c.dispatch)
	}
	if r.Stopped != "" {
		f.proxy.sorter.Reject(&f.held)
	}
}

// retire stops a flow that has left the catalog.
func (p *Proxy) retire(f *flow) {
	if d := f.duty.Load(); d != nil {
		d.stop()
	}
	p.sorter.Reject(&f.held)
	p.metrics.forget(f.id)
	p.store.Forget(f.id)
}

// Send implements [dispatcher.Sender].
func (f *flow) Send(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	switch m := job.Message; {
	case m.Kind != shelf.Ticket:
		go func() { done(job, f.deliver(m)) }()
	case len(m.Key) > 0:
		go f.redeem(job, done)
	default:
		f.judge(m.Origin, job, done)
	}
}
