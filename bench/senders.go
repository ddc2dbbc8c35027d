//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A sender sends to $URL, with $N requests under way, as fast as it is answered, until it is killed.
type sender struct {
	label string
	tool  *tool
	args  string
	// least is the target for DeviceFlow's rate, as a multiple of this sender's. It is zero in DeviceFlow's own rows.
	least float64

	rates, peaks []float64
}

// A senderRace has load testers take turns at one service, which does the counting.
type senderRace struct {
	// what names the work in a target, and unit is what is counted.
	what, unit string
	// senders begins with the one that the targets are about.
	senders []sender
	url     string
	count   func() (uint64, error)
	// files and binary are in each sender's folder. $URL and $N are filled in only in the first.
	files, binary map[string]string
}

func (r senderRace) run(ctx context.Context, l *lab) error {
	entries := slices.DeleteFunc(slices.Clone(r.senders), func(s sender) bool { return l.paths[s.tool] == "" })
	for _, next := range inTurns(l.repeats, entries) {
		if err := r.try(ctx, l, next); err != nil {
			return fmt.Errorf("%s: %w", next.label, err)
		}
	}
	rows, ours := [][]string{{"Sender", r.unit + " a second", "Peak memory"}}, median(entries[0].rates)
	for _, f := range entries {
		rows = append(rows, []string{f.label, whole(median(f.rates)), megabytes(median(f.peaks))})
		if f.least > 0 {
			l.report.atLeast(r.what+", against "+f.label, "%.2f×", f.least, ours/median(f.rates))
		}
	}
	l.report.table(rows)
	return nil
}

func (r senderRace) try(ctx context.Context, l *lab, f *sender) error {
	fill := strings.NewReplacer("$URL", r.url, "$N", strconv.Itoa(connections)).Replace
	files := map[string]string{}
	for name, text := range r.files {
		files[name] = fill(text)
	}
	maps.Copy(files, r.binary)
	dir, err := l.folder(files)
	if err != nil {
		return err
	}
	idle, err := r.count()
	if err != nil {
		return err
	}
	c, err := l.spawn(ctx, l.proxyCore, f.tool, dir, strings.Fields(fill(f.args))...)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.await(ctx, func() error {
		n, err := r.count()
		if err != nil {
			return err
		}
		if n < idle+10*connections {
			return fmt.Errorf("only %d have come", n-idle)
		}
		return nil
	}); err != nil {
		return err
	}

	var counts [2]uint64
	var times [2]time.Time
	for i, seconds := range []int{warmUpSeconds, l.seconds} {
		if err := sleep(ctx, time.Duration(seconds)*time.Second); err != nil {
			return err
		}
		if counts[i], err = r.count(); err != nil {
			return err
		}
		times[i] = time.Now()
	}
	peak, err := c.peakMemory()
	f.rates = append(f.rates, float64(counts[1]-counts[0])/times[1].Sub(times[0]).Seconds())
	f.peaks = append(f.peaks, peak)
	return err
}
