//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

func init() { register(scenario{name: "scale/compile", run: timeCompiles}) }

func timeCompiles(_ context.Context, l *lab, _ scenario) error {
	times := make([]float64, sized(l.options, 21, 3))
	rows, worst := [][]string{{"Curve", "Milliseconds"}}, 0.0
	for _, c := range paperCurves {
		for i := range times {
			c.to += 1e-6 // or the table of the call before would be found and shared
			began := time.Now()
			if _, err := strategy.Compile(c.spec(nil, time.Minute), 0); err != nil {
				return fmt.Errorf("%s: %w", c.formula, err)
			}
			times[i] = milliseconds(time.Since(began))
		}
		rows = append(rows, []string{c.label(), fmt.Sprintf("%.2f", median(times))})
		worst = max(worst, median(times))
	}
	l.report.heading("Compiling a curve")
	l.report.paragraph("Medians of %d calls to `strategy.Compile`, in the benchmark's own process.", len(times))
	l.report.table(rows)
	l.report.atMost("Worst of six curves: time to compile", "%.2f ms", 20, worst)
	return nil
}
