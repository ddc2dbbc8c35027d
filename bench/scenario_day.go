//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

func init() {
	register(scenario{name: "scale/day", needs: []*tool{deviceflow, wrk, nginx}, run: beginADay})
}

// beginADay watches the first seconds of a schedule that would take a day.
func beginADay(ctx context.Context, l *lab, _ scenario) error {
	const day = 24 * time.Hour
	wave := cosine
	wave.to = 2 * math.Pi // one period a day
	s, err := l.startSink(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	f := shelving(floodID)
	p, err := l.startProxy(ctx, s.address, f)
	if err != nil {
		return err
	}
	defer p.close()
	counts, err := l.fill(ctx, p, sized[uint64](l.options, 1_000_000, 10_000))
	if err != nil {
		return err
	}

	f.Strategy = wave.spec(strategy.After(0), day)
	asked := time.Now()
	if err := p.closeRound(ctx, f); err != nil {
		return err
	}
	closed := time.Now()
	before, beforeErr := p.cpu()
	if err := sleep(ctx, sized(l.options, 20*time.Second, time.Second)); err != nil {
		return err
	}
	arrived, sinkErr := s.received()
	watched := time.Since(closed)
	after, afterErr := p.cpu()
	memory, memoryErr := p.memory()
	if err := errors.Join(beforeErr, sinkErr, afterErr, memoryErr); err != nil {
		return err
	}

	due := float64(counts.Shelved) * wave.share(watched.Seconds()/day.Seconds())
	l.report.heading("A day-long schedule")
	l.report.paragraph("The first %.0f s of %s over 24 hours.", watched.Seconds(), wave.label())
	l.report.table([][]string{
		{"Messages", "Setting the curve and closing the round", "Due", "Arrived", "Core in use", "Memory"},
		{
			whole(counts.Shelved), fmt.Sprintf("%.1f ms", milliseconds(closed.Sub(asked))), fmt.Sprintf("%.1f", due), whole(arrived),
			fmt.Sprintf("%.1f%%", 100*(after-before).Seconds()/watched.Seconds()), megabytes(memory),
		},
	})
	l.report.atMost("A day-long schedule: cumulative error", "%.1f", 10, math.Abs(due-float64(arrived)))
	return nil
}
