//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
)

func init() {
	register(scenario{name: "scale/shelved", needs: []*tool{deviceflow, wrk, nginx}, run: fillAndRestart})
}

func fillAndRestart(ctx context.Context, l *lab, _ scenario) error {
	s, err := l.startSink(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	first, err := l.startProxy(ctx, s.address, shelving(floodID))
	if err != nil {
		return err
	}
	defer first.close()
	counts, err := l.fill(ctx, first, sized[uint64](l.options, 10_000_000, 10_000))
	if err != nil {
		return err
	}
	filling, err := first.peakMemory()
	if err != nil {
		return err
	}

	killed := time.Now()
	first.kill()
	second, err := l.serve(ctx, first.dir)
	if err != nil {
		return fmt.Errorf("restart: %w", err)
	}
	defer second.close()
	intact := func(c dispatcher.Counts) bool { // the requests that wrk hung up on may have landed since
		return c.Shelved == c.Received && c.Shelved >= counts.Shelved && c.Shelved <= counts.Shelved+connections
	}
	if _, err := second.awaitCounts(ctx, floodID, intact); err != nil {
		return fmt.Errorf("the counts before the restart were %+v: %w", counts, err)
	}
	ready := time.Since(killed).Seconds()
	restarted, err := second.peakMemory()
	if err != nil {
		return err
	}

	messages := whole(counts.Shelved)
	l.report.heading("A full shelf")
	l.report.paragraph("Bodies are %d bytes, and memory is the most that was resident (VmHWM). The restart is timed from SIGKILL "+
		"until `/readyz` is 200 and the counts are as before. The page cache stays warm.", smallBody)
	l.report.table([][]string{
		{"Messages", "Memory while filling", "Restart", "Memory on restart"},
		{messages, megabytes(filling), fmt.Sprintf("%.2f s", ready), megabytes(restarted)},
	})
	l.report.atMost(messages+" shelved: memory", "%.0f MB", 300, max(filling, restarted)/1e6)
	l.report.atMost(messages+" shelved: ready after a restart", "%.2f s", 5, ready)
	return nil
}

// fill shelves at least n small messages. wrk runs by the clock, so there will be a few more.
func (l *lab) fill(ctx context.Context, p *proxy, n uint64) (dispatcher.Counts, error) {
	return l.fillWith(ctx, p, n, smallBody, l.seconds)
}

// fillWith is fill for bodies of any size, in floods of so many seconds.
func (l *lab) fillWith(ctx context.Context, p *proxy, n uint64, size, seconds int) (counts dispatcher.Counts, err error) {
	for counts.Shelved < n {
		f, err := l.flood(ctx, p.address, size, seconds)
		if err != nil {
			return counts, err
		}
		if err := sleep(ctx, cooldown); err != nil {
			return counts, err
		}
		before := counts.Received
		if counts, err = p.settle(ctx, keeps); err != nil {
			return counts, err
		}
		if err := f.accountsFor("the control API", counts.Received-before); err != nil {
			return counts, err
		}
		log.Printf("  %s shelved", whole(counts.Shelved))
	}
	return counts, nil
}
