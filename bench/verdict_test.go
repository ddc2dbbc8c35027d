//go:build linux

package main

import (
	"context"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/dispatcher"
)

func TestAudit(t *testing.T) {
	type counts = dispatcher.Counts
	for name, test := range map[string]struct {
		work  work
		after tally
		sound bool
	}{
		"all delivered":         {relays, tally{atSink: 1010, counts: counts{Received: 1010, Delivered: 1010}}, true},
		"one lost":              {relays, tally{atSink: 1009, counts: counts{Received: 1010, Delivered: 1010}}, false},
		"one repeated":          {relays, tally{atSink: 1011, counts: counts{Received: 1010, Delivered: 1010}}, false},
		"left at the end":       {forwards, tally{atSink: 1005, counts: counts{Received: 1010, Delivered: 1000, Abandoned: 10}}, true},
		"all kept":              {keeps, tally{counts: counts{Received: 1000, Shelved: 1000}}, true},
		"answered but not kept": {keeps, tally{counts: counts{Received: 999, Shelved: 999}}, false},
		"kept but also sent":    {keeps, tally{atSink: 1, counts: counts{Received: 1000, Shelved: 1000}}, false},
	} {
		counted := instance{settle: func(context.Context) (counts, error) { return test.after.counts, nil }}
		run := trial{instance: counted, work: test.work}
		if err := run.audit(flood{Answered: 1000, connections: connections}, tally{}, test.after); (err == nil) != test.sound {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTargets(t *testing.T) {
	var out strings.Builder
	r := report{out: &out}
	r.atLeast("on the line", "%.1f×", 1, 1)
	r.atMost("rounds to the line", "%.1f ms", 2, 2.01)
	r.atLeast("not a number", "%.1f", 1, math.NaN())
	if err := r.conclude(); err == nil || r.missed != 2 {
		t.Errorf("missed %d: %v", r.missed, err)
	}
	if want := "| on the line | ≥ 1.0× | 1.0× | met |\n"; !strings.Contains(out.String(), want) {
		t.Errorf("no %q in\n%s", want, &out)
	}
}

func TestChoose(t *testing.T) {
	chosen := choose(regexp.MustCompile("^throughput/256B/(nginx|pass)$|^scale/idle$"))
	if len(chosen) != 2 || chosen[0].name != "scale/idle" || len(chosen[1].contenders) != 2 {
		t.Errorf("got %+v", chosen)
	}
}
