//go:build linux

package main

import (
	"context"
	"time"
)

func init() {
	register(
		scenario{name: "curves/paper", needs: []*tool{deviceflow}, run: playPaperCurves},
		scenario{name: "curves/peak", needs: []*tool{deviceflow}, run: playPeak},
	)
}

func window(o options) time.Duration { return sized(o, time.Minute, 4*time.Second) }

func playPaperCurves(ctx context.Context, l *lab, _ scenario) error {
	n, over := sized(l.options, 10_000, 500), window(l.options)
	results, err := l.play(ctx, paperCurves, n, over)
	if err != nil {
		return err
	}
	l.report.heading("The paper's six curves")
	l.report.paragraph("%s messages in %.0f s each. All six run at once, as `ack` flows of one proxy.", whole(n), over.Seconds())
	l.report.fidelities(paperCurves, results)

	r, drift, p99 := 1.0, 0.0, 0.0
	for _, f := range results {
		r, drift, p99 = min(r, f.r), max(drift, f.drift), max(p99, percentile(f.lateness, 99))
	}
	l.report.atLeast("Worst of six curves: r", "%.6f", 0.9999, r)
	l.report.atMost("Worst of six curves: cumulative error", "%.1f", 10, drift)
	l.report.atMost("Worst of six curves: lateness p99", "%.2f ms", 2, p99)
	return nil
}

func playPeak(ctx context.Context, l *lab, _ scenario) error {
	const peak, instant = 20_000, 1e-6
	over, curves := window(l.options), []curve{bell}
	peakToMean := (bell.share(0.5+instant) - bell.share(0.5)) / instant
	n := int(peak/peakToMean*over.Seconds()) + 1
	results, err := l.play(ctx, curves, n, over)
	if err != nil {
		return err
	}
	l.report.heading("A peak of %s messages a second", whole(peak))
	l.report.paragraph("%s messages in %.0f s, from one `ack` flow.", whole(n), over.Seconds())
	l.report.fidelities(curves, results)
	l.report.atMost("Peak of "+whole(peak)+" a second: lateness p99", "%.2f ms", 5, percentile(results[0].lateness, 99))
	return nil
}
