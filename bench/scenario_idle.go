//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

func init() { register(scenario{name: "scale/idle", needs: []*tool{deviceflow}, run: watchIdleFlows}) }

func watchIdleFlows(ctx context.Context, l *lab, _ scenario) error {
	flows, span := mixedFlows(sized(l.options, 1000, 20)), sized(l.options, 20*time.Second, time.Second)
	// A flow that has never had a message might not have started all that it runs.
	r, p, err := l.startLoaded(ctx, flows, 1)
	if err != nil {
		return err
	}
	defer r.close()
	defer p.close()
	if _, err := r.collect(ctx, p, flows, awaitTimeout); err != nil {
		return err
	}

	before, beforeErr := p.cpu()
	sleepErr := sleep(ctx, span)
	after, afterErr := p.cpu()
	memory, memoryErr := p.peakMemory()
	if err := errors.Join(beforeErr, sleepErr, afterErr, memoryErr); err != nil {
		return err
	}
	percent := 100 * (after - before).Seconds() / span.Seconds()
	l.report.heading("Idle flows")
	l.report.paragraph("Half are `hold` with batches and half `ack` with a curve. Each has just delivered one message.")
	l.report.table([][]string{
		{"Flows", "Watched for", "Share of a core", "Peak memory"},
		{whole(len(flows)), fmt.Sprintf("%.0f s", span.Seconds()), fmt.Sprintf("%.2f%%", percent), megabytes(memory)},
	})
	l.report.atMost(whole(len(flows))+" idle flows: share of a core", "%.2f%%", 1, percent)
	return nil
}

func mixedFlows(n int) []flow.Flow {
	flows := make([]flow.Flow, n)
	for i := range flows {
		f := forwarding(fmt.Sprint("idle-", i), flow.Hold)
		if i%2 == 1 {
			f.Reply = flow.Ack
			f.Round = strategy.Round{Messages: 1}
			f.Strategy = bellCurve.spec(nil, 100*time.Millisecond)
		}
		flows[i] = f
	}
	return flows
}
