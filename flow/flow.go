package flow

import (
	"context"
	"errors"
	"io/fs"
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
	held       sorter.Load
	delivering atomic.Int64
	wanted     time.Time // since when another replica has kept it from this one; guarded by Proxy.changing

	settings atomic.Pointer[settings]
	duty     atomic.Pointer[duty] // nil unless this process dispatches the flow
}

type settings struct {
	*compiled
	record  record
	stored  []byte
	summary string
	route   *sorter.Route
}

func (f *flow) open(ctx context.Context) (err error) {
	if f.shelf, err = f.proxy.store.Shelf(ctx, f.id); err == nil {
		f.appender, err = shelf.NewAppender(ctx, f.shelf, 0)
	}
	return err
}

func (f *flow) configure(c *compiled, r record, stored []byte, pool *upstream.Pool) {
	f.appender.SetLimit(int64(c.Limits.ShelvedBytes))
	f.settings.Store(&settings{compiled: c, record: r, stored: stored, summary: c.dispatch.Strategy.Describe(), route: &sorter.Route{
		Flow: f.id, Matcher: c.matcher, Key: c.key, Device: c.device, Appender: f.appender, Load: &f.held,
		Hold: c.Reply == Hold, Upstream: pool, DropStatus: c.dropStatus, MaxHold: time.Duration(c.MaxHold),
		MaxHeld: c.Limits.Held, MaxHeldBytes: int64(c.Limits.ShelvedBytes),
	}})
	if d := f.duty.Load(); d != nil {
		d.Configure(c.dispatch)
	}
}

// retire stops a flow that has left the catalog.
func (p *Proxy) retire(f *flow) {
	if d := f.duty.Load(); d != nil {
		d.stop()
	}
	p.sorter.TurnAway(&f.held)
	p.metrics.forget(f.id)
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

// deliver makes one attempt at a stored message.
func (f *flow) deliver(m *shelf.Message) dispatcher.Outcome {
	defer f.delivering.Add(-1)
	s := f.settings.Load()
	var id [32]byte
	request := upstream.Request{
		Lines: m.Head, ID: m.AppendID(id[:0], f.proxy.idSalt+f.id), Body: m.Body, Size: m.Size,
		Timeout: time.Duration(s.Limits.UpstreamTimeout), Others: f.delivering.Add(1) - 1,
	}
	if (m.Protocol == shelf.GRPC) != s.address.GRPC() {
		return dispatcher.Outcome{Fate: dispatcher.Failed, Err: errors.New("the flow's upstream no longer speaks this message's protocol")}
	}
	if m.Kind == shelf.Large {
		body, err := f.shelf.OpenBody(context.Background(), m.Origin)
		if errors.Is(err, fs.ErrNotExist) {
			return dispatcher.Outcome{Fate: dispatcher.Failed, Err: err}
		} else if err != nil {
			return dispatcher.Outcome{Fate: dispatcher.Shelved, Err: err}
		}
		defer body.Close()
		defer f.proxy.files.Count()()
		request.Rest = body
	}

	r := s.route.Upstream.Deliver(&request)
	o := dispatcher.Outcome{Fate: dispatcher.Failed, Status: r.Status, Err: r.Err, RetryAfter: r.RetryAfter, Latency: r.Latency}
	if r.Accepted {
		o.Fate = dispatcher.Delivered
	} else if r.Retry {
		o.Fate = dispatcher.Shelved
	}
	return o
}
