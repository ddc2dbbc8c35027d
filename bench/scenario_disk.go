//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

func init() {
	register(
		scenario{name: "disk/direct", run: measureDisk},
		scenario{name: "disk/drain", needs: []*tool{deviceflow, wrk, nginx}, run: drainColdShelf},
	)
}

// measureDisk gives the ceilings for `ack` with large bodies.
func measureDisk(ctx context.Context, l *lab, _ scenario) error {
	var writes, reads []float64
	for range l.repeats {
		rates, err := l.probeDisk(ctx, l.probeSize())
		if err != nil {
			return err
		}
		writes, reads = append(writes, rates.write), append(reads, rates.read)
	}
	row := func(label string, rates []float64) []string {
		return []string{label, megabytes(median(rates)), megabytes(slices.Min(rates)) + " to " + megabytes(slices.Max(rates))}
	}
	l.report.heading("The disk")
	l.report.paragraph("Direct I/O on one preallocated file, with %d transfers of %d MiB under way. Figures are medians of %d runs.",
		transfersAtOnce, transferSize>>20, l.repeats)
	l.report.table([][]string{{"Transfer", "A second", "Slowest to fastest"}, row("Writes, each synced", writes), row("Reads", reads)})
	return nil
}

func drainColdShelf(ctx context.Context, l *lab, _ scenario) error {
	room, err := l.room()
	if err != nil {
		return err
	}
	if float64(l.drainSize) > room {
		return fmt.Errorf("there is room for a shelf of %s; give a smaller -drain", megabytes(room))
	}
	drain, messages, err := l.fillAndDrain(ctx, max(1, l.drainSize/largeBody))
	if err != nil {
		return err
	}
	// The file is as large as the shelf, so that a cache below the kernel's favours neither.
	size := float64(messages * largeBody)
	rates, err := l.probeDisk(ctx, int64(size))
	if err != nil {
		return err
	}

	speed := drain.rate * largeBody
	l.report.heading("Draining a cold shelf")
	l.report.paragraph("The proxy shelves 33 KB bodies and is killed, and its files are dropped from the page cache. The clock runs from " +
		"the closing of the round in a new process until the shelf is empty. The disk's rate is that of direct reads of a file as large.")
	l.report.table([][]string{
		{"Messages", "Shelved", "Delivered a second", "The disk reads a second", "Ratio", "CPU µs a message", "Core in use"},
		{
			whole(messages), megabytes(size), megabytes(speed), megabytes(rates.read), fmt.Sprintf("%.2f×", speed/rates.read),
			fmt.Sprintf("%.1f", drain.cpu), coreInUse(drain.rate, drain.cpu),
		},
	})
	l.report.atLeast("Draining a cold shelf of "+megabytes(size)+", against the disk's reads", "%.3f×", 0.5, speed/rates.read)
	return nil
}

// fillAndDrain shelves at least n large messages, and times their delivery by a process that has none of them in memory.
func (l *lab) fillAndDrain(ctx context.Context, n uint64) (_ score, messages uint64, err error) {
	s, err := l.startSink(ctx)
	if err != nil {
		return score{}, 0, err
	}
	defer s.close()
	first, err := l.startProxy(ctx, s.address, shelving(floodID))
	if err != nil {
		return score{}, 0, err
	}
	defer first.close()
	// Short floods keep the shelf close to the size that was asked for.
	if _, err := l.fillWith(ctx, first, n, largeBody, 1); err != nil {
		return score{}, 0, err
	}
	first.kill()
	if err := evict(first.dir); err != nil {
		return score{}, 0, err
	}
	second, err := l.serve(ctx, first.dir)
	if err != nil {
		return score{}, 0, fmt.Errorf("restart: %w", err)
	}
	defer second.close()

	before, beforeErr := second.cpu()
	began := time.Now()
	if err := second.closeRound(ctx, shelving(floodID)); err != nil {
		return score{}, 0, err
	}
	counts, err := second.settle(ctx, relays)
	elapsed := time.Since(began)
	after, afterErr := second.cpu()
	arrived, sinkErr := s.received()
	if err := errors.Join(beforeErr, err, afterErr, sinkErr); err != nil {
		return score{}, 0, err
	}
	if arrived != counts.Delivered || arrived < n {
		return score{}, 0, fmt.Errorf("of at least %d messages the sink counts %d, and the control API says %+v", n, arrived, counts)
	}
	return newScore(float64(arrived), elapsed, after-before), arrived, nil
}
