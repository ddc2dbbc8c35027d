//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
)

// A contender is one way to stand between the load and the sink.
type contender struct {
	name     string // for -only
	label    string // for the report
	needs    []*tool
	baseline bool // ratios are to the fastest of these
	work     work
	start    func(ctx context.Context, l *lab, sink string) (entrant, error)
}

// work says what a contender does with a request, and so what its rate counts.
type work int

const (
	forwards work = iota // the answer is the sink's, so wrk's count and clock will do
	keeps                // likewise, but nothing may reach the sink
	relays               // it answers first and delivers later: the sink counts, until all has arrived
)

// An entrant is a contender that is running.
type entrant struct {
	address string
	server  *child // nil if the load talks to the sink itself

	after func() // if set, cleans up once the server has gone

	// settle, if set, waits for the work that outlasts wrk, and returns the entrant's own counts.
	settle func(context.Context) (dispatcher.Counts, error)
}

func (e entrant) close() {
	if e.server != nil {
		e.server.close()
	}
	if e.after != nil {
		e.after()
	}
}

// cpu returns the server's time so far, or zero if there is no server.
func (e entrant) cpu() (time.Duration, error) {
	if e.server == nil {
		return 0, nil
	}
	return e.server.cpu()
}

var direct = contender{
	name: "direct", label: "No proxy (the ceiling for forwarding)",
	start: func(_ context.Context, _ *lab, sink string) (entrant, error) { return entrant{address: sink}, nil },
}

func (p peer) contender(label string) contender {
	start := func(ctx context.Context, l *lab, sink string) (entrant, error) {
		c, err := p.start(ctx, l, l.proxyCore, sink)
		if err != nil {
			return entrant{}, err
		}
		return entrant{address: c.address, server: c}, nil
	}
	return contender{name: p.tool.name, label: label, needs: []*tool{p.tool}, start: start}
}

func (c contender) asBaseline() contender {
	c.baseline = true
	return c
}

// ours is DeviceFlow with one flow, floodID, or with none.
func ours(name, label string, w work, flows ...flow.Flow) contender {
	start := func(ctx context.Context, l *lab, sink string) (entrant, error) {
		p, err := l.startProxy(ctx, sink, flows...)
		if err != nil {
			return entrant{}, err
		}
		e := entrant{address: p.address, server: p.child}
		if len(flows) > 0 {
			e.settle = func(ctx context.Context) (dispatcher.Counts, error) { return p.settle(ctx, w) }
		}
		return e, nil
	}
	return contender{name: name, label: "DeviceFlow, " + label, needs: []*tool{deviceflow}, work: w, start: start}
}

// settle returns the sum of the flows' counts once they have no more to send, and checks the messages' fates.
func (p *proxy) settle(ctx context.Context, w work) (c dispatcher.Counts, err error) {
	err = p.await(ctx, func() error {
		var list struct{ Flows []dispatcher.Counts }
		if err := p.api.Call(ctx, http.MethodGet, "/v1/flows", nil, &list); err != nil {
			return err
		}
		c = dispatcher.Counts{}
		for _, f := range list.Flows {
			c.Received, c.Shelved, c.InFlight = c.Received+f.Received, c.Shelved+f.Shelved, c.InFlight+f.InFlight
			c.Delivered, c.Abandoned = c.Delivered+f.Delivered, c.Abandoned+f.Abandoned
		}
		if w != keeps && !drained(c) {
			return fmt.Errorf("the flows stand at %+v", c)
		}
		return nil
	})
	if err != nil {
		return c, err
	}
	proper := map[work]uint64{
		forwards: c.Delivered + c.Abandoned, // wrk hangs up on its last requests
		keeps:    c.Shelved,
		relays:   c.Delivered,
	}
	if c.Received != proper[w] {
		return c, fmt.Errorf("messages met the wrong fate: %+v", c)
	}
	return c, nil
}
