package report

import (
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

const (
	// arrivals is the plot of the first round's messages. Every other plot is the key of a measure.
	arrivals = "arrivals"

	byRound   = "round"
	byTime    = "time"
	byVariant = "variant"
)

// Axes lists what a chart can show its plot against.
var Axes = []string{byRound, byTime, byVariant}

// Plots lists what a chart can show of the runs. Without any, it lists what a task with the built-in model has.
func (all Results) Plots() (keys []string) {
	for _, m := range all.measures() {
		keys = append(keys, m.key)
	}
	return append(keys, arrivals)
}

// CanPlot reports whether a plot is among Plots, in any letter case.
func (all Results) CanPlot(plot string) bool {
	_, found := findMeasure(all.measures(), plot)
	return found || strings.EqualFold(plot, arrivals)
}

// Chart draws one of Plots against one of Axes. With no plot it picks what suits the runs, and may draw nothing.
func (all Results) Chart(plot, axis string) dashboards.Chart {
	if plot == "" {
		plot = all.defaultPlot()
	}
	m, found := findMeasure(all.measures(), plot)
	switch {
	case !found:
		return all.arrivalsChart()
	case axis == byVariant:
		return all.variantChart(m)
	default:
		return all.lineChart(m, axis)
	}
}

func (all Results) defaultPlot() string {
	scores := all.scores()
	switch {
	case all.mostRounds() > 1 && len(scores) > 0:
		preferred := []string{aucMeasure.key, accuracy}
		if targets := all.targets(); len(targets) > 0 {
			preferred = slices.Insert(preferred, 0, targets[0].Metric)
		}
		for _, key := range preferred {
			if _, found := findMeasure(scores, key); found {
				return key
			}
		}
		return scores[0].key
	case hasArrivals(all[0]):
		return arrivals
	default:
		return secondsMeasure.key
	}
}

func (all Results) mostRounds() (n int) {
	for _, r := range all {
		n = max(n, len(r.Rounds))
	}
	return n
}

// hasArrivals reports whether a run's first round took long enough to draw its arrivals.
func hasArrivals(r *runner.Result) bool { return r.Release != nil && len(r.Release.Received) > 1 }

func addPoint(s *dashboards.Series, x, y float64) {
	s.X = append(s.X, x)
	s.Y = append(s.Y, y)
}

// addMean adds the mean of a variant's runs to a series. If there are several runs, it also adds their spread.
func addMean(s *dashboards.Series, x float64, runs Results, of func(*runner.Result) float64) {
	y, spread := runs.meanAndDeviation(of)
	addPoint(s, x, y)
	if len(runs) > 1 {
		s.Spread = append(s.Spread, spread)
	}
}

// lineChart draws a measure by round or by time, with a line for each variant.
func (all Results) lineChart(m measure, axis string) dashboards.Chart {
	chart := dashboards.Chart{Title: capitalize(m.label) + all.repeatsSuffix(), XLabel: "round", YLabel: m.axis, Zoom: m.isScore}
	lineOf := Results.lineByRound
	if axis == byTime {
		chart.XLabel, lineOf = "seconds", Results.lineByTime
	}
	for _, runs := range all.variants() {
		chart.Series = append(chart.Series, lineOf(runs, m))
	}
	if m.key == accuracy {
		chart.Series = all.withBaseline(chart.Series)
	}
	return chart
}

// lineByRound draws the mean of a variant's runs, over the rounds that all of them have.
func (all Results) lineByRound(m measure) dashboards.Series {
	line := dashboards.Series{Name: all.markedName()}
	shortest := slices.MinFunc(all, func(a, b *runner.Result) int { return len(a.Rounds) - len(b.Rounds) })
	for i, round := range shortest.Rounds {
		addMean(&line, float64(round.Round), all, func(r *runner.Result) float64 { return m.of(&r.Rounds[i]) })
	}
	return line
}

// lineByTime draws the mean of what a variant's runs had at one time, which for each is its last round until then.
// There is a point wherever the slowest run ends a round. The line stops where a run failed.
func (all Results) lineByTime(m measure) dashboards.Series {
	line := dashboards.Series{Name: all.markedName()}
	for i := range all.mostRounds() {
		var at float64
		for _, r := range all {
			if len(r.Rounds) == 0 || i >= len(r.Rounds) && r.Error != "" {
				return line
			}
			at = max(at, r.Rounds[min(i, len(r.Rounds)-1)].At)
		}
		hasMeasure := func(r *runner.Result) bool { return i < len(r.Rounds) && !math.IsNaN(m.of(&r.Rounds[i])) }
		if !slices.ContainsFunc(all, hasMeasure) || len(line.X) > 0 && at == line.X[len(line.X)-1] {
			continue
		}
		addMean(&line, at, all, func(r *runner.Result) float64 {
			ended := sort.Search(len(r.Rounds), func(i int) bool { return r.Rounds[i].At > at })
			value, _ := m.lastIn(r.Rounds[:ended])
			return value
		})
	}
	return line
}

// withBaseline takes a line for each variant, and adds a level line at the accuracy that needs no learning.
// It adds none unless that accuracy is the same for all variants that have rounds.
func (all Results) withBaseline(lines []dashboards.Series) []dashboards.Series {
	var levels, xs []float64
	for i, runs := range all.variants() {
		if len(lines[i].X) > 0 {
			levels = append(levels, runs.mean(func(r *runner.Result) float64 { return text.OrNaN(r.Baseline) }))
			xs = append(xs, lines[i].X...)
		}
	}
	if len(xs) < 2 || slices.Min(levels) != slices.Max(levels) {
		return lines
	}
	baseline := dashboards.Series{Name: "the commoner label"}
	addPoint(&baseline, slices.Min(xs), levels[0])
	addPoint(&baseline, slices.Max(xs), levels[0])
	return append(lines, baseline)
}

// variantChart draws a measure's mean over the rounds, with a column for each variant.
func (all Results) variantChart(m measure) dashboards.Chart {
	chart := dashboards.Chart{Title: capitalize(m.label) + ", mean over the rounds", YLabel: m.axis}
	columns := dashboards.Series{Name: m.key, Style: dashboards.Columns}
	for i, runs := range all.variants() {
		addMean(&columns, float64(i), runs, m.meanOverRounds)
		chart.XNames = append(chart.XNames, runs.markedName())
	}
	chart.Series = []dashboards.Series{columns}
	return chart
}

// arrivalsChart draws the first run of each variant as a line.
// A lone variant is drawn as bars, beside the curve that it was to follow.
func (all Results) arrivalsChart() dashboards.Chart {
	// A bar stands at the start of its bin, and a line passes through the middle.
	const atStart, atMiddle = 0, 0.5
	chart := dashboards.Chart{
		Title:  "The first round's messages, as the cloud received them",
		XLabel: "seconds",
		YLabel: "messages a second",
	}
	groups := all.variants()
	for _, runs := range groups {
		release := runs[0].Release
		if release == nil {
			continue
		}
		if len(groups) > 1 {
			chart.Series = append(chart.Series, rateSeries(runs[0].Variant, release.Received, release.Step, atMiddle))
			continue
		}
		if release.Correlation != nil {
			chart.Series = append(chart.Series, rateSeries("asked for", release.Due, release.Step, atMiddle))
		}
		bars := rateSeries("received", release.Received, release.Step, atStart)
		bars.Style = dashboards.Bars
		chart.Series = append(chart.Series, bars)
	}
	return chart
}

// rateSeries turns counts in bins of step seconds into rates. Each point lies the fraction offset into its bin.
func rateSeries[T int | float64](name string, counts []T, step, offset float64) dashboards.Series {
	series := dashboards.Series{Name: name}
	for i, n := range counts {
		addPoint(&series, (float64(i)+offset)*step, float64(n)/step)
	}
	return series
}
