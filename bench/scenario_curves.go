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
	worst, err := l.playSix(ctx, "The paper's six curves", "one proxy")
	if err != nil {
		return err
	}
	l.report.atLeast("Worst of six curves: r", "%.6f", 0.9999, worst.r)
	l.report.atMost("Worst of six curves: cumulative error", "%.1f", 10, worst.drift)
	l.report.atMost("Worst of six curves: lateness p99", "%.2f ms", 2, worst.p99)
	return nil
}

type worstFidelity struct{ r, drift, p99 float64 }

func (l *lab) playSix(ctx context.Context, heading, through string) (worstFidelity, error) {
	n := sized(l.options, 10_000, 500)
	over := window(l.options)
	worst := worstFidelity{r: 1}
	results, err := l.play(ctx, paperCurves, n, over)
	if err != nil {
		return worst, err
	}
	l.report.heading("%s", heading)
	l.report.paragraph("%s messages in %.0f s each. All six run at once, as `ack` flows of %s.", whole(n), over.Seconds(), through)
	l.report.fidelities(paperCurves, results)
	for _, f := range results {
		worst = worstFidelity{min(worst.r, f.r), max(worst.drift, f.drift), max(worst.p99, percentile(f.lateness, 99))}
	}
	return worst, nil
}

func playPeak(ctx context.Context, l *lab, _ scenario) error {
	const peak, instant = 20_000, 1e-6
	over, curves := window(l.options), []curve{bellCurve}
	peakToMean := (bellCurve.share(0.5+instant) - bellCurve.share(0.5)) / instant
	n := int(peak/peakToMean*over.Seconds()) + 1
	probes, err := l.startProbes(ctx)
	defer probes.close()
	if err != nil {
		return err
	}
	results, err := l.play(ctx, curves, n, over)
	if err != nil {
		return err
	}
	stalls, err := probes.table(results[0].began, over)
	if err != nil {
		return err
	}
	l.report.heading("A peak of %s messages a second", whole(peak))
	l.report.paragraph("%s messages in %.0f s, from one `ack` flow.", whole(n), over.Seconds())
	l.report.fidelities(curves, results)
	l.report.paragraph("The latest message arrived %.2f s into the window.", results[0].worstAt.Seconds())
	l.report.table(stalls)
	l.report.atMost("Peak of "+whole(peak)+" a second: lateness p99", "%.2f ms", 5, percentile(results[0].lateness, 99))
	return nil
}
