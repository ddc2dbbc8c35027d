package load

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/simdc/deviceflow/dashboards"
)

// Traffic draws the plan against what was sent.
func (s *Summary) Traffic() dashboards.Chart {
	t := s.tally
	chart := dashboards.Chart{XLabel: "seconds", YLabel: "messages a second"}
	chart.Series = append(chart.Series, t.perSecondSeries("sent", dashboards.Bars, func(b *bin) int { return b.sent }))
	if s.Lateness != nil {
		chart.Series = append(chart.Series, t.perSecondSeries("planned", dashboards.Line, func(b *bin) int { return b.due - b.dropped }))
	}
	return chart
}

func (t *tally) fatesOverTime() dashboards.Chart {
	return dashboards.Chart{XLabel: "seconds, by when they were due", YLabel: "messages a second", Series: []dashboards.Series{
		t.perSecondSeries("ok", dashboards.Bars, func(b *bin) int { return b.ok }),
		t.perSecondSeries("errors", dashboards.Line, func(b *bin) int { return b.errors }),
		t.perSecondSeries("dropped", dashboards.Line, func(b *bin) int { return b.dropped }),
	}}
}

// series returns a point for each bin of the timeline. The point is at the bin's start or, for a line, at its middle.
func (t *tally) series(name string, style dashboards.Style, y func(*bin) float64) dashboards.Series {
	s := dashboards.Series{Name: name, Style: style}
	if len(t.bins) == 0 {
		return s
	}
	indexes := slices.Sorted(maps.Keys(t.bins))
	first := min(indexes[0], 0)
	last := indexes[len(indexes)-1]
	if style == dashboards.Line {
		// Lines go by due time, so they end with the last bin in which a message was due.
		for last > first && (t.bins[last] == nil || t.bins[last].due == 0) {
			last--
		}
	}
	for i := first; i <= last; i++ {
		x, b := float64(i-first), t.bins[i]
		if style == dashboards.Line {
			x += 0.5
		}
		if b == nil {
			b = &bin{}
		}
		s.X, s.Y = append(s.X, x*t.binSize.Seconds()), append(s.Y, y(b))
	}
	return s
}

func (t *tally) perSecondSeries(name string, style dashboards.Style, count func(*bin) int) dashboards.Series {
	return t.series(name, style, func(b *bin) float64 { return float64(count(b)) / t.binSize.Seconds() })
}

func (t *tally) latencyOverTime() dashboards.Chart {
	chart := dashboards.Chart{XLabel: "seconds, by when they were due", YLabel: "latency in milliseconds"}
	for _, percent := range []float64{50, 90, 99} {
		chart.Series = append(chart.Series, t.series(fmt.Sprint(percent, "%"), dashboards.Line, func(b *bin) float64 {
			if b.latency.Histogram == nil {
				return math.NaN()
			}
			return milliseconds(b.latency.at(percent))
		}))
	}
	return chart
}

// latencyByPercentile spaces 90%, 99%, 99.9% and so on evenly, as far as the number of messages supports.
func (t *tally) latencyByPercentile() dashboards.Chart {
	names := []string{"0%", "90%", "99%", "99.9%", "99.99%", "99.999%", "99.9999%"}
	nines := min(max(int(math.Ceil(math.Log10(float64(t.sent+1)))), 1), len(names)-1)
	chart := dashboards.Chart{XLabel: "percentile", YLabel: "milliseconds", XNames: names[:nines+1]}
	series := func(name string, h histogram) dashboards.Series {
		s := dashboards.Series{Name: name}
		for step := range 25*nines + 1 {
			x := float64(step) / 25
			percent := 100 - 100*math.Pow(10, -x)
			s.X = append(s.X, x)
			s.Y = append(s.Y, milliseconds(h.at(percent)))
		}
		return s
	}
	chart.Series = []dashboards.Series{series("latency", t.latency), series("service time", t.service)}
	return chart
}
