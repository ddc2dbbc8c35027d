package results

import (
	"fmt"
	"math"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/units"
)

// A chart over time has from minBars to maxBars bars.
const minBars, maxBars = 20, 200

// Traffic draws the plan against what was sent.
func (s *Summary) Traffic() dashboards.Chart {
	chart := dashboards.Chart{XLabel: "seconds", YLabel: s.unit() + "s a second"}
	chart.Series = append(chart.Series, s.rateSeries("sent", dashboards.Bars, sentEvent))
	if s.Lateness != nil {
		chart.Series = append(chart.Series, s.rateSeries("planned", dashboards.Line, plannedEvent))
	}
	if s.Retries > 0 {
		chart.YLabel = "a second"
		chart.Series = append(chart.Series, s.rateSeries("requests, with retries", dashboards.Line, requestEvent))
	}
	return chart
}

// barSize returns a round length of time for the bars of a chart that has the given span.
func (s *Summary) barSize(span time.Duration) time.Duration {
	// With only a visit or two in each, bars would show chance and not the traffic.
	bars := time.Duration(min(max(s.tally.settled/20, minBars), maxBars))
	size := s.tally.visits.timeline.binSize
	// The size grows through 1, 2, 5, 10, 20, 50 and so on.
	for step := 0; span/size > bars; step++ {
		if step%3 == 1 {
			size = size / 2 * 5
		} else {
			size *= 2
		}
	}
	return size
}

// rateSeries draws how many events of a kind there were a second.
func (s *Summary) rateSeries(name string, style dashboards.Style, kind eventKind) dashboards.Series {
	timeline := s.tally.visits.timeline
	from, end := s.tally.first, max(timeline.total(kind).last+1, timeline.total(dueEvent).last+1, s.planEnd())
	size := s.barSize(max(end, timeline.total(requestEvent).last) - from)
	series := dashboards.Series{Name: name, Style: style}
	counter := timeline.counter(kind)
	for start := from; start < end; start += size {
		addPoint(&series, start-from, size, counter.inBar(start, size, from, end))
	}
	return series
}

// inBar returns the rate in one bar of a chart that runs from from to end. If the events begin within one gap of the chart's start,
// or end within its last bar, that bar's window is moved to hold only them. Otherwise a steady rate would seem to droop there.
func (c counter) inBar(start, size, from, end time.Duration) float64 {
	if len(c.times) > 0 && c.end()-c.times[0] >= size {
		if first := c.times[0]; start == from && first < from+size && c.perSecond(first, first+size)*(first-from).Seconds() <= 1 {
			start = first
		} else if start+size >= end && c.end() > start {
			start = min(start, c.end()-size)
		}
	}
	return c.perSecond(start, start+size)
}

// addPoint adds the value of the bar that begins at start. The point is at the bar's start or, in a line, at its middle.
func addPoint(series *dashboards.Series, start, size time.Duration, y float64) {
	if series.Style == dashboards.Line {
		start += size / 2
	}
	series.X, series.Y = append(series.X, start.Seconds()), append(series.Y, units.Significant(y, 4))
}

func (s *Summary) fatesOverTime() dashboards.Chart {
	return dashboards.Chart{XLabel: "seconds, by when they were due", YLabel: s.unit() + "s a second", Series: []dashboards.Series{
		s.fateSeries("ok", dashboards.Bars, okEvent),
		s.fateSeries("errors", dashboards.Line, errorEvent),
		s.fateSeries("dropped", dashboards.Line, droppedEvent),
	}}
}

// dueBars groups the timeline into the bars of a chart that goes by when visits were due.
func (s *Summary) dueBars() (bars []bin, size time.Duration) {
	timeline := s.tally.visits.timeline
	span := timeline.total(dueEvent).last - s.tally.first
	size = s.barSize(span)
	return timeline.group(s.tally.first, size, int(span/size)+1), size
}

// fateSeries draws the visits that had one fate, as their share of the rate at which visits were due.
func (s *Summary) fateSeries(name string, style dashboards.Style, kind eventKind) dashboards.Series {
	bars, size := s.dueBars()
	due := s.tally.visits.timeline.counter(dueEvent)
	series := dashboards.Series{Name: name, Style: style}
	from, end := s.tally.first, s.tally.first+time.Duration(len(bars))*size
	share := 0.0 // A bar between two visits belongs to the earlier one.
	for i, b := range bars {
		if b.count(dueEvent) > 0 {
			share = float64(b.count(kind)) / float64(b.count(dueEvent))
		}
		start := time.Duration(i) * size
		addPoint(&series, start, size, share*due.inBar(from+start, size, from, end))
	}
	return series
}

func (s *Summary) latencyOverTime() dashboards.Chart {
	chart := dashboards.Chart{XLabel: "seconds, by when they were due", YLabel: "latency in milliseconds"}
	bars, size := s.dueBars()
	for _, percent := range []float64{50, 90, 99} {
		series := dashboards.Series{Name: fmt.Sprint(percent, "%")}
		for i, b := range bars {
			addPoint(&series, time.Duration(i)*size, size, b.latency.millisAt(percent))
		}
		chart.Series = append(chart.Series, series)
	}
	return chart
}

// latencyByPercentile spaces 90%, 99%, 99.9% and so on evenly, as far as the number of visits supports.
func (s *Summary) latencyByPercentile() dashboards.Chart {
	names := []string{"0%", "90%", "99%", "99.9%", "99.99%", "99.999%", "99.9999%"}
	nines := min(max(int(math.Ceil(math.Log10(float64(s.OK+s.Timeouts+1)))), 1), len(names)-1)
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
	chart.Series = []dashboards.Series{series("latency", s.tally.visits.latency), series("service time", s.tally.service)}
	return chart
}
