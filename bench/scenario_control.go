//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
)

func init() {
	register(scenario{name: "control", needs: []*tool{deviceflow, nginx, redisServer.tool}, run: timeControl})
}

// A timingTable is one table of commands and calls, filled a column at a time. After a failure it does nothing.
type timingTable struct {
	*lab
	ctx  context.Context
	sink string
	err  error

	rows   [][]string
	column int
	// size scales a usual size to this column's.
	size func(usual int) int
}

func timeControl(ctx context.Context, l *lab, _ scenario) error {
	s, err := l.startSink(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	header := []string{"Command or call, with its usual size", "A hundredth", "Usual", "Tenfold", "Usual, on Redis", "Tenfold, on Redis"}
	t := &timingTable{lab: l, ctx: ctx, sink: s.address, rows: [][]string{header}}
	for i, percent := range []int{1, 100, 1000, 100, 1000} {
		t.column = i + 1
		t.size = func(usual int) int { return max(usual*percent/sized(l.options, 100, 10_000), 3) }
		if i < 3 {
			t.timeCommands()
			t.timeServer()
		} else {
			t.lab, err = l.withRedis(ctx)
			if err != nil {
				return err
			}
			t.timeServer()
			t.redis.close()
		}
		if t.err != nil {
			return t.err
		}
	}
	l.report.heading("Commands and the control API")
	l.report.paragraph("Milliseconds on one core, with a process's peak memory where that exceeds the benchmark's own. " +
		"A GET is the median of three; all else runs once.")
	l.report.table(t.rows)
	return nil
}

// keepFirst records err, unless an earlier error has been recorded.
func (t *timingTable) keepFirst(err error) {
	if t.err == nil {
		t.err = err
	}
}

// record puts what measure returns into this column of a row.
func (t *timingTable) record(label string, measure func() (usage, error)) {
	if t.err != nil {
		return
	}
	used, err := measure()
	if err != nil {
		t.err = fmt.Errorf("%s: %w", label, err)
		return
	}
	i := slices.IndexFunc(t.rows, func(row []string) bool { return row[0] == label })
	if i < 0 {
		i = len(t.rows)
		t.rows = append(t.rows, append([]string{label}, make([]string, len(t.rows[0])-1)...))
	}
	cell := whole(1000 * used.seconds)
	if used.seconds < 0.01 {
		cell = fmt.Sprintf("%.1f", 1000*used.seconds)
	}
	if used.memory > 0 {
		cell += " (" + megabytes(used.memory) + ")"
	}
	t.rows[i][t.column] = cell
}

// command times a run of deviceflow.
func (t *timingTable) command(label string, args ...string) {
	t.record(label, func() (usage, error) {
		_, used, err := runToEnd(t.pinned(t.ctx, t.proxyCore, deviceflow, args...))
		if own, _ := process(os.Getpid()).peakMemory(); used.memory < 1.1*own {
			used.memory = 0 // Linux starts a child's peak at its parent's, so this is not the command's
		}
		return used, err
	})
}
