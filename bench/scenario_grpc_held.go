//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
)

func init() {
	register(scenario{name: "grpc/held", needs: []*tool{deviceflow, h2load}, run: holdManyCalls})
}

func holdManyCalls(ctx context.Context, l *lab, _ scenario) error {
	n := sized(l.options, 10_000, 200)
	rows := [][]string{{"Connections", "Calls on each", "Memory before", "While holding", "Growth for each call"}}
	for _, connections := range []int{100, n} {
		w := calls{connections: connections, streams: n / connections, messages: 1, size: smallBody}
		idle, holding, err := w.hold(ctx, l)
		if err != nil {
			return err
		}
		each := (holding - idle) / float64(n) / 1e3
		rows = append(rows, []string{
			whole(connections), strconv.Itoa(w.streams), megabytes(idle), megabytes(holding), fmt.Sprintf("%.1f KB", each),
		})
		l.report.atMost(fmt.Sprintf("%s calls held on %s connections: memory for each", whole(n), whole(connections)), "%.1f KB", 16, each)
	}
	l.report.heading("Held gRPC calls")
	l.report.paragraph("Each has a %d-byte message, and waits for a round that closes once all are held. Then each must reach the sink "+
		"once, and be answered. Memory is what is resident (VmRSS), without the kernel's for the sockets.", smallBody)
	l.report.table(rows)
	return nil
}

// hold has a fresh proxy hold one call on each stream, and returns the proxy's memory before and meanwhile.
func (w calls) hold(ctx context.Context, l *lab) (idle, holding float64, err error) {
	n, f := w.connections*w.streams, takingCalls(shelving("held"))
	f.Reply = flow.Hold
	s, err := startGRPCSink(w.size)
	if err != nil {
		return 0, 0, err
	}
	defer s.Close()
	p, err := l.startGRPCProxy(ctx, s.Addr().String(), f)
	if err != nil {
		return 0, 0, err
	}
	defer p.close()
	if idle, err = p.memory(); err != nil {
		return 0, 0, err
	}

	devices, waiting := errgroup.WithContext(ctx)
	devices.Go(func() error {
		_, err := w.measure(waiting, l, instance{address: p.address}, s, n)
		return err
	})
	if _, err := p.awaitCounts(waiting, f.ID, func(c dispatcher.Counts) bool { return c.Shelved == uint64(n) }); err != nil {
		return 0, 0, errors.Join(err, context.Cause(waiting))
	}
	sleepErr := sleep(ctx, sized(l.options, 2*time.Second, cooldown)) // for whatever it starts only once a call has waited
	holding, memoryErr := p.memory()
	if err := errors.Join(sleepErr, memoryErr, p.closeRound(ctx, f)); err != nil {
		return 0, 0, err
	}
	return idle, holding, devices.Wait()
}
