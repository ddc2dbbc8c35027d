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
	name  string // for -only
	label string // for the report
	needs []*tool
	// baseline marks the contenders of which the fastest is the base of the ratios.
	baseline bool
	work     work
	start    func(ctx context.Context, l *lab, sink string) (instance, error)
	// flows is the number of flows over which the requests are spread. Zero means one.
	flows int
	// try replaces start for a contender that takes no HTTP. It runs a whole trial with bodies of the given size.
	try func(ctx context.Context, l *lab, size int) (score, error)
}

// work says what a contender does with a request, and so what its rate counts.
type work int

const (
	// forwards means that the answer is the sink's, so wrk's count and clock give the rate.
	forwards work = iota
	// keeps means that the contender answers and sends nothing on. wrk gives the rate, and nothing may reach the sink.
	keeps
	// relays means that the contender answers first and delivers later. The sink counts, until everything has arrived.
	relays
)

// An instance is a contender that is running.
type instance struct {
	address string
	server  *child // nil if the load talks to the sink itself

	// after, if set, cleans up once the server has gone.
	after func()

	// settle, if set, waits for the work that outlasts wrk, and returns the instance's own counts.
	settle func(context.Context) (dispatcher.Counts, error)
}

func (e instance) close() {
	if e.server != nil {
		e.server.close()
	}
	if e.after != nil {
		e.after()
	}
}

// cpu returns the server's time so far, or zero if there is no server.
func (e instance) cpu() (time.Duration, error) {
	if e.server == nil {
		return 0, nil
	}
	return e.server.cpu()
}

var direct = contender{
	name: "direct", label: "No proxy (the ceiling for forwarding)",
	start: func(_ context.Context, _ *lab, sink string) (instance, error) { return instance{address: sink}, nil },
}

func (p peer) contender(label string) contender {
	start := func(ctx context.Context, l *lab, sink string) (instance, error) {
		c, err := p.start(ctx, l, l.proxyCore, sink)
		if err != nil {
			return instance{}, err
		}
		return instance{address: c.address, server: c}, nil
	}
	return contender{name: p.tool.name, label: label, needs: []*tool{p.tool}, start: start}
}

func (c contender) asBaseline() contender {
	c.baseline = true
	return c
}

// ours is DeviceFlow with one flow, floodID, or with none.
func ours(name, label string, w work, flows ...flow.Flow) contender {
	start := func(ctx context.Context, l *lab, sink string) (instance, error) {
		p, err := l.startProxy(ctx, sink, flows...)
		if err != nil {
			return instance{}, err
		}
		e := instance{address: p.address, server: p.child}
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
			c.Received += f.Received
			c.Shelved += f.Shelved
			c.InFlight += f.InFlight
			c.Delivered += f.Delivered
			c.Abandoned += f.Abandoned
		}
		if w != keeps && !drained(c) {
			return fmt.Errorf("the flows stand at %+v", c)
		}
		return nil
	})
	if err != nil {
		return c, err
	}
	var withRightFate uint64
	switch w {
	case forwards:
		withRightFate = c.Delivered + c.Abandoned // wrk hangs up on its last requests.
	case keeps:
		withRightFate = c.Shelved
	case relays:
		withRightFate = c.Delivered
	}
	if c.Received != withRightFate {
		return c, fmt.Errorf("messages met the wrong fate: %+v", c)
	}
	return c, nil
}
