//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A probe is a bare loop in a process of its own, which runs beside the proxy. A stall that a probe also meets is the machine's.
type probe struct {
	label string
	*child
}

// A stall is one turn of a probe's loop that took too long.
type stall struct {
	End    time.Time
	Length time.Duration
}

// shortestStall is the least that a probe reports.
const shortestStall = 3 * time.Millisecond

// self is this program, which runs as a probe if it is given -probe.
var self = &tool{name: "bench"}

// runProbe prints stalls as JSON until ctx ends. Its kind is "sleep" or "sync".
func runProbe(ctx context.Context, kind string) error {
	turn, pause := func() error { time.Sleep(time.Millisecond); return nil }, time.Duration(0)
	if kind == "sync" {
		file, err := os.Create("probe")
		if err != nil {
			return err
		}
		defer file.Close()
		page := make([]byte, 4<<10)
		pause = 20 * time.Millisecond
		turn = func() error {
			_, err := file.WriteAt(page, 0)
			return errors.Join(err, unix.Fdatasync(int(file.Fd())))
		}
	}
	out := json.NewEncoder(os.Stdout)
	for ctx.Err() == nil {
		time.Sleep(pause)
		began := time.Now()
		err := turn()
		if length := time.Since(began); err == nil && length >= shortestStall {
			err = out.Encode(stall{End: time.Now(), Length: length})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type probes []probe

// startProbes watches both cores and the disk. The caller must close the result, even after an error.
func (l *lab) startProbes(ctx context.Context) (started probes, _ error) {
	for _, p := range []struct {
		label, kind string
		core        int
	}{
		{"Sleeping 1 ms on the proxy's core", "sleep", l.proxyCore},
		{"Sleeping 1 ms on the receiver's core", "sleep", l.loadCore},
		{"Syncing one page to the disk", "sync", l.loadCore},
	} {
		dir, err := l.folder(nil)
		if err != nil {
			return started, err
		}
		c, err := l.spawn(ctx, p.core, self, dir, "-probe", p.kind)
		if err != nil {
			return started, err
		}
		started = append(started, probe{p.label, c})
	}
	return started, nil
}

func (all probes) close() {
	for _, p := range all {
		p.close()
	}
}

// table has each probe's longest stall that ended within a window.
func (all probes) table(from time.Time, over time.Duration) ([][]string, error) {
	rows := [][]string{{"A bare loop beside the proxy", "Longest stall in ms", "Seconds into the window"}}
	for _, p := range all {
		worst, err := p.longestStall(from, from.Add(over))
		if err != nil {
			return nil, err
		}
		row := []string{p.label, fmt.Sprint("under ", shortestStall.Milliseconds()), ""}
		if worst.Length > 0 {
			row = []string{p.label, fmt.Sprintf("%.1f", 1000*worst.Length.Seconds()), fmt.Sprintf("%.2f", worst.End.Sub(from).Seconds())}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (p probe) longestStall(from, to time.Time) (worst stall, _ error) {
	select {
	case <-p.exited:
		return worst, p.exitError()
	default:
		p.kill()
	}
	file, err := os.Open(filepath.Join(p.dir, "stdout"))
	if err != nil {
		return worst, err
	}
	defer file.Close()
	for stalls := json.NewDecoder(file); ; {
		var s stall
		if err := stalls.Decode(&s); errors.Is(err, io.EOF) {
			return worst, nil
		} else if err != nil {
			return worst, err
		}
		if s.Length > worst.Length && s.End.After(from) && s.End.Before(to) {
			worst = s
		}
	}
}
