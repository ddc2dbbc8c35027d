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
	record record
	stored []byte
	route  *sorter.Route
}

func (p *Proxy) newFlow(ctx context.Context, id string) (_ *flow, err error) {
	f := &flow{id: id, proxy: p, log: p.log.With("flow", id)}
	if f.shelf, err = p.store.Shelf(ctx, id); err != nil {
		return nil, err
	}
	f.appender, err = shelf.NewAppender(ctx, f.shelf, 0)
	return f, err
}

func (f *flow) configure(c *compiled, r record, stored []byte, pool *upstream.Pool) {
	f.appender.SetLimit(int64(c.Limits.ShelvedBytes))
	f.settings.Store(&settings{compiled: c, record: r, stored: stored, route: &sorter.Route{
		Flow: f.id, Matcher: c.matcher, KeyHeader: c.Key, Appender: f.appender,
		Hold: c.Reply == Hold, Upstream: pool, DropStatus: c.dropStatus,
		MaxHeld: c.Limits.Held, MaxHeldBytes: int64(c.Limits.ShelvedBytes), Held: &f.held,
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
		Lines: m.Head, ID: m.AppendID(id[:0], f.id), Body: m.Body, Size: m.Size,
		Timeout: time.Duration(s.Limits.UpstreamTimeout), Others: f.delivering.Add(1) - 1,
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

	began := time.Now()
	x, err := s.route.Upstream.Do(&request)
	if err != nil {
		return dispatcher.Outcome{Fate: dispatcher.Shelved, Err: err, Latency: time.Since(began)}
	}
	o, sent := dispatcher.Outcome{Fate: dispatcher.Failed, Status: x.Answer.Status}, x.Sent
	if o.Status/100 == 2 {
		o.Fate = dispatcher.Delivered
	} else if after, ok := x.Retryable(); ok {
		o.Fate, o.RetryAfter = dispatcher.Shelved, after
	}
	x.Discard()
	o.Latency = time.Since(sent)
	return o
}

// redeem finds who holds a keyed ticket now, since a retry may have taken its place.
func (f *flow) redeem(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	for ctx := f.proxy.running; ; {
		holder, err := f.shelf.Redeem(context.WithoutCancel(ctx), job.Message)
		if err == nil {
			f.judge(holder, job, done)
			return
		}
		if pause(ctx, beat) != nil {
			return // the ticket stays on the shelf, for the next dispatcher
		}
	}
}

func (f *flow) judge(ticket shelf.Origin, job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	verdict := sorter.Forward
	if job.Drop {
		verdict = sorter.Drop
	}
	f.proxy.judge(ticket, verdict, func(e sorter.Ending) {
		o := dispatcher.Outcome{Fate: dispatcher.Abandoned, Status: e.Status, Latency: e.Latency}
		switch {
		case e.Dropped:
			o.Fate = dispatcher.Dropped
		case e.Status != 0:
			o.Fate = dispatcher.Delivered
		case e.Error != "":
			o.Fate, o.Err = dispatcher.Failed, errors.New(e.Error)
		}
		done(job, o)
	})
}
