//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
)

func init() { register(scenario{name: "scale/held", needs: []*tool{deviceflow}, run: holdMany}) }

func holdMany(ctx context.Context, l *lab, _ scenario) error {
	n, f := sized(l.options, 9000, 200), shelving("held")
	f.Reply = flow.Hold
	r, err := startReceiver(n)
	if err != nil {
		return err
	}
	defer r.close()
	p, err := l.startProxy(ctx, r.address, f)
	if err != nil {
		return err
	}
	defer p.close()
	idle, err := p.memory()
	if err != nil {
		return err
	}

	client := &fasthttp.HostClient{Addr: p.address, MaxConns: n, MaxIdemponentCallAttempts: 1}
	defer client.CloseIdleConnections()
	devices, waiting := errgroup.WithContext(ctx)
	for serial := range n {
		devices.Go(func() error { return post(client, f.ID, serial) })
	}
	if _, err := p.awaitCounts(waiting, f.ID, func(c dispatcher.Counts) bool { return c.Shelved == uint64(n) }); err != nil {
		return errors.Join(err, context.Cause(waiting))
	}
	sleepErr := sleep(ctx, sized(l.options, 2*time.Second, cooldown)) // for whatever it starts only once a request has waited
	holding, memoryErr := p.memory()

	closed := time.Now()
	if err := errors.Join(sleepErr, memoryErr, p.closeRound(ctx, f)); err != nil {
		return err
	}
	if err := devices.Wait(); err != nil {
		return err
	}
	answering := time.Since(closed)
	peak, memoryErr := p.peakMemory()
	if _, err := r.collect(ctx, p, []flow.Flow{f}, cooldown); err != nil || memoryErr != nil {
		return errors.Join(err, memoryErr)
	}

	each := (holding - idle) / float64(n) / 1e3
	l.report.heading("Held requests")
	l.report.paragraph("Each has a connection of its own and a %d-byte body, and waits for a round that closes once all are held. "+
		"Then each must reach the receiver once, and be answered. "+
		"Memory is what is resident (VmRSS), without the kernel's for the sockets.", smallBody)
	l.report.table([][]string{
		{"Requests", "Memory before", "While holding", "Growth for each", "All answered in", "Peak memory, with the answering"},
		{
			whole(n), megabytes(idle), megabytes(holding),
			fmt.Sprintf("%.1f KB", each), fmt.Sprintf("%.2f s", answering.Seconds()), megabytes(peak),
		},
	})
	l.report.atMost(whole(n)+" held: memory for each", "%.1f KB", 40, each)
	return nil
}
