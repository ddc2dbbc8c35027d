//go:build linux

package main

import (
	"math"
	"testing"
	"time"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %v, want %v ± %v", what, got, want, tolerance)
	}
}

func TestMedianAndPercentile(t *testing.T) {
	near(t, "odd median", median([]float64{9, 1, 2}), 2, 0)
	near(t, "even median", median([]float64{9, 1, 2, 4}), 3, 0)

	values := make([]float64, 200)
	for i := range values {
		values[i] = float64(i + 1)
	}
	for p, want := range map[float64]float64{0: 1, 50: 100, 99: 198, 100: 200} {
		near(t, "percentile", percentile(values, p), want, 0)
	}
}

func TestSharesMatchTheFormulas(t *testing.T) {
	formulas := map[string]func(float64) float64{
		"normal(t, 0, 1)": func(t float64) float64 { return math.Exp(-t * t / 2) },
		"normal(t, 0, 2)": func(t float64) float64 { return math.Exp(-t * t / 8) },
		"sin(t) + 1":      func(t float64) float64 { return math.Sin(t) + 1 },
		"cos(t) + 1":      func(t float64) float64 { return math.Cos(t) + 1 },
		"2^t":             func(t float64) float64 { return math.Pow(2, t) },
		"10^t":            func(t float64) float64 { return math.Pow(10, t) },
	}
	const steps = 10_000
	for _, c := range paperCurves {
		sums := make([]float64, steps+1)
		for i := range steps {
			sums[i+1] = sums[i] + formulas[c.formula](c.from+(float64(i)+0.5)/steps*(c.to-c.from))
		}
		for i := 0; i <= steps; i += 700 {
			share := sums[i] / sums[steps]
			near(t, c.formula+": share", c.share(float64(i)/steps), share, 1e-6)
			near(t, c.formula+": share of its inverse", c.share(c.reaches(share)), share, 1e-9)
		}
	}
}

func TestCompare(t *testing.T) {
	const n, over = 10_000, time.Minute
	ramp := curve{"t", 0, 1, func(t float64) float64 { return t * t }}
	arriving := func(when func(due time.Duration) time.Duration) fidelity {
		arrivals := make([]time.Duration, n)
		for i := range arrivals {
			arrivals[i] = when(time.Duration(math.Sqrt((float64(i)+0.5)/n) * float64(over)))
		}
		return compare(ramp, over, arrivals)
	}

	punctual := arriving(func(due time.Duration) time.Duration { return due })
	near(t, "punctual r", punctual.r, 1, 1e-4)
	near(t, "punctual drift", punctual.drift, 0.5, 1e-3)
	near(t, "punctual lateness", percentile(punctual.lateness, 100), 0, 1e-3)

	// The ramp ends at 333 messages a second, so 30 ms are worth 10 messages.
	late := arriving(func(due time.Duration) time.Duration { return due + 30*time.Millisecond })
	near(t, "late drift", late.drift, 10.5, 0.1)
	near(t, "late lateness", percentile(late.lateness, 50), 30, 1e-3)

	// A burst at the start of each second fools r, and nothing else.
	bursts := arriving(func(due time.Duration) time.Duration { return due.Truncate(time.Second) })
	near(t, "bursty r", bursts.r, 1, 1e-4)
	near(t, "bursty drift", bursts.drift, 331, 1)
	near(t, "bursty earliness", percentile(bursts.lateness, 0), -1000, 1)
}
