//go:build linux

package main

import (
	"context"
	"fmt"
	"iter"
	"log"
	"slices"
)

// A race compares the throughput of contenders.
type race struct {
	name       string
	workload   workload
	contenders []contender
	targets    map[string]float64 // by contender, the least ratio to the fastest baseline
	duels      []duel
}

// A duel is a target for the ratio of one contender's rate to another's, both by name.
type duel struct {
	name, against string
	least         float64
}

// A workload is the load and the sink that a race's contenders stand between.
type workload interface {
	tools() []*tool
	try(context.Context, *lab, contender) (score, error)
	introduce(*lab) // prints what goes above the table
}

func (r race) scenario() scenario {
	return scenario{name: r.name, needs: r.workload.tools(), contenders: r.contenders, run: r.run}
}

// A standing is a contender's scores so far.
type standing struct {
	contender
	rates, cpus []float64
}

func (s standing) spread() string {
	return whole(slices.Min(s.rates)) + " to " + whole(slices.Max(s.rates))
}

func (r race) run(ctx context.Context, l *lab, s scenario) error {
	entries, err := compete(ctx, l, r.workload, s.contenders)
	if err != nil {
		return err
	}
	r.publish(l, entries)
	r.judgeDuels(l, entries)
	return nil
}

// compete lets the contenders take turns at a workload, and returns their standings in the same order.
func compete(ctx context.Context, l *lab, w workload, contenders []contender) ([]standing, error) {
	entries := make([]standing, len(contenders))
	for i, c := range contenders {
		entries[i].contender = c
	}
	for lap, next := range inTurns(l.repeats, entries) {
		result, err := w.try(ctx, l, next.contender)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", next.name, err)
		}
		next.rates = append(next.rates, result.rate)
		next.cpus = append(next.cpus, result.cpu)
		log.Printf("  %d/%d %-10s %8s a second, %5.1f µs each", lap+1, l.repeats, next.name, whole(result.rate), result.cpu)
	}
	return entries, nil
}

// inTurns yields each of the entries once in each lap. Taking turns spreads the machine's drift over all of them,
// and each lap starts one entry further on.
func inTurns[T any](laps int, entries []T) iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		for lap := range laps {
			for turn := range entries {
				if !yield(lap, &entries[(lap+turn)%len(entries)]) {
					return
				}
			}
		}
	}
}

func (r race) publish(l *lab, entries []standing) {
	baseline, best := fastestBaseline(entries)
	rows := [][]string{{"Contender", "Requests a second", "Slowest to fastest", "Ratio", "CPU µs a request", "Core in use"}}
	for _, s := range entries {
		rate := median(s.rates)
		var ratio, cpu, busy string
		if best > 0 {
			ratio = fmt.Sprintf("%.2f×", rate/best)
		}
		if micros := median(s.cpus); micros > 0 {
			cpu, busy = fmt.Sprintf("%.1f", micros), coreInUse(rate, micros)
		}
		rows = append(rows, []string{s.label, whole(rate), s.spread(), ratio, cpu, busy})

		// A baseline that -only left out might have been the fastest.
		if least, ok := r.targets[s.name]; ok && !r.missesBaseline(entries) {
			l.report.atLeast(fmt.Sprintf("%s: %s, against %s", r.name, s.label, baseline), "%.3f×", least, rate/best)
		}
	}

	r.workload.introduce(l)
	l.report.table(rows)
	if best > 0 {
		l.report.paragraph("Ratios are to %s.", baseline)
	}
}

func coreInUse(rate, micros float64) string { return fmt.Sprintf("%.0f%%", 100*rate*micros/1e6) }

// judgeDuels judges those duels of which both sides ran.
func (r race) judgeDuels(l *lab, entries []standing) {
	for _, d := range r.duels {
		one, ran := standingOf(entries, d.name)
		other, otherRan := standingOf(entries, d.against)
		if ran && otherRan {
			what := fmt.Sprintf("%s: %s, against %s", r.name, one.label, other.label)
			l.report.atLeast(what, "%.3f×", d.least, median(one.rates)/median(other.rates))
		}
	}
}

func standingOf(entries []standing, name string) (_ standing, found bool) {
	i := slices.IndexFunc(entries, func(s standing) bool { return s.name == name })
	if i < 0 {
		return standing{}, false
	}
	return entries[i], true
}

func fastestBaseline(entries []standing) (label string, rate float64) {
	for _, s := range entries {
		if s.baseline && median(s.rates) > rate {
			label, rate = s.label, median(s.rates)
		}
	}
	return label, rate
}

func (r race) missesBaseline(entries []standing) bool {
	return slices.ContainsFunc(r.contenders, func(c contender) bool {
		_, ran := standingOf(entries, c.name)
		return c.baseline && !ran
	})
}
