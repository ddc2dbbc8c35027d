//go:build linux

package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

// leadTime is the time that is allowed for closing the rounds. Should it take longer, the proxy is charged with the lateness.
const leadTime = time.Second

// play runs the curves at once, as flows of one proxy, each with a round of n messages.
func (l *lab) play(ctx context.Context, curves []curve, n int, over time.Duration) ([]fidelity, error) {
	flows := make([]flow.Flow, len(curves))
	for i := range flows {
		flows[i] = shelving(fmt.Sprint("curve-", i))
	}
	r, p, err := l.startLoaded(ctx, flows, n)
	if err != nil {
		return nil, err
	}
	defer r.close()
	defer p.close()

	// A timestamp gives the proxy and the receiver the same time zero, with no request in between.
	runtime.GC()
	zero := time.Now().Add(leadTime)
	for i, f := range flows {
		f.Strategy = curves[i].spec(strategy.On(zero), over)
		if err := p.closeRound(ctx, f); err != nil {
			return nil, err
		}
	}
	arrivals, err := r.collect(ctx, p, flows, leadTime+2*over)
	if err != nil {
		return nil, err
	}

	byFlow := make([][]time.Duration, len(flows))
	for _, a := range arrivals {
		i := a.serial % len(flows)
		byFlow[i] = append(byFlow[i], a.at.Sub(zero))
	}
	results := make([]fidelity, len(curves))
	for i, c := range curves {
		results[i] = compare(c, over, byFlow[i])
		results[i].began = zero
	}
	return results, nil
}

// startLoaded starts a proxy in front of a receiver, and sends each flow n messages.
func (l *lab) startLoaded(ctx context.Context, flows []flow.Flow, n int) (*receiver, *proxy, error) {
	r, err := startReceiver(n * len(flows))
	if err != nil {
		return nil, nil, err
	}
	p, err := l.startProxy(ctx, r.address, flows...)
	if err != nil {
		r.close()
		return nil, nil, err
	}
	if err := r.send(ctx, p, flows); err != nil {
		p.close()
		r.close()
		return nil, nil, err
	}
	return r, p, nil
}

func (r *report) fidelities(curves []curve, results []fidelity) {
	rows := [][]string{{"Curve", "r", "Worst cumulative error", "Lateness in ms: least", "p50", "p99", "most"}}
	for i, f := range results {
		row := []string{curves[i].label(), fmt.Sprintf("%.6f", f.r), fmt.Sprintf("%.1f", f.drift)}
		for _, p := range []float64{0, 50, 99, 100} {
			row = append(row, fmt.Sprintf("%.2f", percentile(f.lateness, p)))
		}
		rows = append(rows, row)
	}
	r.table(rows)
	r.paragraph("Measured by the receiver against the curve's integral in closed form; r is over whole seconds. " +
		"Lateness pairs sorted arrivals with sorted due times, so it does not show one message overtaking another.")
}
