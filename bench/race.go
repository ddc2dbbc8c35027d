//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/dustin/go-humanize"
)

// A race compares the throughput of contenders.
type race struct {
	name       string
	size       int // of a body
	contenders []contender
	targets    map[string]float64 // by contender, the least ratio to the fastest baseline
}

func (r race) scenario() scenario {
	return scenario{name: r.name, needs: []*tool{wrk, nginx}, contenders: r.contenders, run: r.run}
}

// A standing is a contender's scores so far.
type standing struct {
	contender
	rates, cpus []float64
}

func (r race) run(ctx context.Context, l *lab, s scenario) error {
	field := make([]standing, len(s.contenders))
	for i, c := range s.contenders {
		field[i].contender = c
	}
	// Taking turns spreads the machine's drift over all, and each lap starts one place further on.
	for lap := range l.repeats {
		for turn := range field {
			next := &field[(lap+turn)%len(field)]
			result, err := l.try(ctx, next.contender, r.size)
			if err != nil {
				return fmt.Errorf("%s: %w", next.name, err)
			}
			next.rates, next.cpus = append(next.rates, result.rate), append(next.cpus, result.cpu)
			log.Printf("  %d/%d %-10s %8s a second, %5.1f µs each", lap+1, l.repeats, next.name, whole(result.rate), result.cpu)
		}
	}
	r.publish(l, field)
	return nil
}

func (r race) publish(l *lab, field []standing) {
	baseline, best := fastestBaseline(field)
	rows := [][]string{{"Contender", "Requests a second", "Slowest to fastest", "Ratio", "CPU µs a request", "Core in use"}}
	for _, s := range field {
		rate, ratio, cpu, busy := median(s.rates), "", "", ""
		if best > 0 {
			ratio = fmt.Sprintf("%.2f×", rate/best)
		}
		if micros := median(s.cpus); micros > 0 {
			cpu, busy = fmt.Sprintf("%.1f", micros), fmt.Sprintf("%.0f%%", 100*rate*micros/1e6)
		}
		rows = append(rows, []string{s.label, whole(rate), whole(slices.Min(s.rates)) + " to " + whole(slices.Max(s.rates)), ratio, cpu, busy})

		// A baseline that sat out might have been the fastest.
		if least, ok := r.targets[s.name]; ok && !r.missesBaseline(field) {
			l.report.atLeast(fmt.Sprintf("%s, against %s", s.label, baseline), "%.3f×", least, rate/best)
		}
	}

	l.report.heading("Throughput, %s bodies", humanize.SI(float64(r.size), "B"))
	l.report.paragraph("wrk POSTs random bytes on %d connections, towards an nginx sink. Figures are medians of %d × %d s, "+
		"taken in turns, each with a fresh process and shelf and after a warm-up. A contender that answers before it delivers "+
		"is rated by what the sink received, over the time until its shelf had drained. CPU is the proxy's own user and system time; "+
		"well under a whole core means that the disk, the other core or another program set the pace.",
		connections, l.repeats, l.seconds)
	l.report.table(rows)
	if best > 0 {
		l.report.paragraph("Ratios are to %s.", baseline)
	}
}

func fastestBaseline(field []standing) (label string, rate float64) {
	for _, s := range field {
		if s.baseline && median(s.rates) > rate {
			label, rate = s.label, median(s.rates)
		}
	}
	return label, rate
}

func (r race) missesBaseline(field []standing) bool {
	return slices.ContainsFunc(r.contenders, func(c contender) bool {
		return c.baseline && !slices.ContainsFunc(field, func(s standing) bool { return s.name == c.name })
	})
}
