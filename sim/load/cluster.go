package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/visit"
	"github.com/simdc/deviceflow/sim/ray"
)

// A peer is the other end of the connection between a test and a sender.
type peer interface {
	Send(message any) error
	Receive(message any) error
	Close() error
}

// A cluster is the senders that share a test's plans. It plays the plan that it has last prepared.
type cluster struct {
	senders []sender
	close   func()
}

type sender struct {
	peer
	node string
}

// startCluster starts a sender on each node of a Ray cluster. The caller must close the result.
func startCluster(ctx context.Context, address string, log *slog.Logger) (*cluster, error) {
	dashboard, err := ray.ParseCluster(address)
	if err != nil {
		return nil, strict.At("ray", err)
	}
	senders, err := dashboard.StartSenders(ctx, log)
	if err != nil {
		return nil, err
	}
	c := &cluster{close: senders.Close}
	for _, p := range senders.Peers {
		c.senders = append(c.senders, sender{peer: p, node: p.Name})
	}
	return c, nil
}

func (c *cluster) describe() string {
	return fmt.Sprintf("The devices are divided among %s.", english.Plural(len(c.senders), "Ray node", ""))
}

// prepare gives each sender its share of a plan, and waits until all are ready. The run is that of the whole plan.
func (c *cluster) prepare(whole visit.Plan, run *visit.Run) (player, error) {
	nodes := len(c.senders)
	if whole.FlatOut { // Its default is a part of the test. Any other default is as many as a node can open.
		whole.Connections = run.Plan.Connections
	}
	if 0 < whole.Connections && whole.Connections < nodes {
		return nil, strict.Errorf("connections", "each of the %d nodes needs one", nodes)
	}
	return c, c.each(func(i int, s sender) error {
		plan := whole
		plan.Share = visit.Share{Index: i, Of: nodes}
		plan.Connections = (plan.Connections + nodes - 1 - i) / nodes
		packed, err := packPlan(plan)
		if err != nil {
			return fmt.Errorf("cannot be given the plan: %w", err)
		}
		_ = s.Send(order{Prepare: packed}) // If it fails, so does follow.
		_, err = s.follow(func([]result) {})
		return err
	})
}

// Play implements player. If a sender fails, it stops the others.
func (c *cluster) Play(ctx context.Context, start time.Time, record func(*visit.Result)) (visit.Ending, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	endings := make([]visit.Ending, len(c.senders))
	err := c.each(func(i int, s sender) (err error) {
		// The start is given as a wait and results as offsets, so the nodes' clocks need not agree.
		_ = s.Send(order{Start: true, After: time.Until(start)}) // If an order fails, so does follow.
		defer context.AfterFunc(ctx, func() { _ = s.Send(order{Stop: true}) })()
		var unpacked visit.Result
		endings[i], err = s.follow(func(results []result) {
			for _, r := range results {
				unpacked = r.unpack(start)
				record(&unpacked)
			}
		})
		if err != nil {
			stop()
		}
		return err
	})

	var all visit.Ending
	for _, e := range endings {
		all.RateEnded = all.RateEnded || e.RateEnded
		all.ServiceBound += e.ServiceBound
		all.SenderBound += e.SenderBound
	}
	return all, err
}

// each calls do for all senders at once, and returns the error of the first in order that has one.
// That error is to complete a sentence about the sender.
func (c *cluster) each(do func(i int, s sender) error) error {
	errs := make([]error, len(c.senders))
	var calls sync.WaitGroup
	for i, s := range c.senders {
		calls.Go(func() {
			if err := do(i, s); err != nil {
				errs[i] = fmt.Errorf("the sender on the node %s %w", s.node, err)
			}
		})
	}
	calls.Wait()
	return cmp.Or(errs...)
}

// follow passes on a sender's results until it has carried out its order.
func (s sender) follow(take func([]result)) (visit.Ending, error) {
	for {
		var r reply
		if err := s.Receive(&r); err != nil {
			return visit.Ending{}, fmt.Errorf("was lost: %w", err)
		}
		take(r.Results)
		switch {
		case r.Error != "":
			return r.Ending, errors.New("failed: " + r.Error)
		case r.Done:
			return r.Ending, nil
		}
	}
}
