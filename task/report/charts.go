package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// Results are runs to be compared. Those of one variant are its repeats, and are averaged.
type Results []*runner.Result

// A measure is something that each round has. It is NaN where it is missing.
type measure struct {
	key, label string
	of         func(*runner.Round) float64
}

func (m measure) axis() string { return strings.NewReplacer("train_", "", "auc", "AUC").Replace(m.key) }

var measures = []measure{
	{"auc", "AUC on held-out devices", func(r *runner.Round) float64 { return text.OrNaN(r.AUC) }},
	{"loss", "loss on held-out devices", func(r *runner.Round) float64 { return text.OrNaN(r.Loss) }},
	{"accuracy", "accuracy on held-out devices", func(r *runner.Round) float64 { return text.OrNaN(r.Accuracy) }},
	{"train_loss", "training loss", func(r *runner.Round) float64 { return text.OrNaN(r.Train.Loss) }},
	{"train_accuracy", "training accuracy", func(r *runner.Round) float64 { return text.OrNaN(r.Train.Accuracy) }},
	{"updates", "updates in a round", func(r *runner.Round) float64 { return float64(r.Updates) }},
	{"seconds", "seconds in a round", func(r *runner.Round) float64 { return r.Seconds }},
}

const arrivals = "arrivals"

// Plots lists what a chart can show, and Axes what it can show that against.
var (
	Plots = func() (keys []string) {
		for _, m := range measures {
			keys = append(keys, m.key)
		}
		return append(keys, arrivals)
	}()
	Axes = []string{"round", "time", "variant"}
)

// variants groups the runs, in the order in which their variants first appear.
func (all Results) variants() (groups []Results) {
	for _, r := range all {
		i := slices.IndexFunc(groups, func(g Results) bool { return g[0].Variant == r.Variant })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], r)
	}
	return groups
}

// learned reports whether any run has a model that says something.
func (all Results) learned() bool {
	return slices.ContainsFunc(all, func(r *runner.Result) bool {
		return slices.ContainsFunc(r.Rounds, func(round runner.Round) bool { return round.AUC != nil && *round.AUC != 0.5 })
	})
}

// Chart draws one of Plots against one of Axes. With no plot it picks what suits the runs, and may draw nothing.
func (all Results) Chart(plot, axis string) dashboards.Chart {
	switch first := all[0]; {
	case plot != "":
	case len(first.Rounds) > 1 && all.learned():
		plot = "auc"
	case first.Release != nil && len(first.Release.Received) > 1:
		plot = arrivals
	default:
		plot = "seconds"
	}
	i := slices.IndexFunc(measures, func(m measure) bool { return m.key == plot })
	switch {
	case i < 0:
		return all.arrivalsChart()
	case axis == "variant":
		return all.variantChart(measures[i])
	}
	m := measures[i]
	chart := dashboards.Chart{Title: capital(m.label) + all.repeatsNote(), XLabel: "round", YLabel: m.axis(), Zoom: m.key != "updates" && m.key != "seconds"}
	x := func(r *runner.Round) float64 { return float64(r.Round) }
	if axis == "time" {
		chart.XLabel, x = "seconds", func(r *runner.Round) float64 { return r.At }
	}
	for _, runs := range all.variants() {
		s := dashboards.Series{Name: cmp.Or(runs[0].Variant, runs[0].ID)}
		for round := range len(slices.MinFunc(runs, func(a, b *runner.Result) int { return len(a.Rounds) - len(b.Rounds) }).Rounds) {
			at, _ := runs.mean(func(r *runner.Result) float64 { return x(&r.Rounds[round]) })
			y, spread := runs.mean(func(r *runner.Result) float64 { return m.of(&r.Rounds[round]) })
			if s.X, s.Y = append(s.X, at), append(s.Y, y); len(runs) > 1 {
				s.Spread = append(s.Spread, spread)
			}
		}
		chart.Series = append(chart.Series, s)
	}
	if m.key == "accuracy" {
		chart.Series = all.withBaseline(chart.Series)
	}
	return chart
}

// withBaseline adds the accuracy that needs no learning, if it is the same for all variants.
func (all Results) withBaseline(series []dashboards.Series) []dashboards.Series {
	var levels, xs []float64
	for i, runs := range all.variants() {
		level, _ := runs.mean(func(r *runner.Result) float64 { return text.OrNaN(r.Baseline) })
		levels, xs = append(levels, level), append(xs, series[i].X...)
	}
	if len(xs) < 2 || slices.Min(levels) != slices.Max(levels) {
		return series
	}
	return append(series, dashboards.Series{Name: "the commoner label", X: []float64{slices.Min(xs), slices.Max(xs)}, Y: []float64{levels[0], levels[0]}})
}

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func (all Results) repeatsNote() string {
	if n := len(all.variants()[0]); n > 1 {
		return fmt.Sprintf(", mean of %d seeds", n)
	}
	return ""
}

// mean returns the mean and the standard deviation of something that each run has.
func (all Results) mean(of func(*runner.Result) float64) (mean, deviation float64) {
	values := make([]float64, len(all))
	for i, r := range all {
		values[i] = of(r)
	}
	return stat.MeanStdDev(values, nil)
}

// overRounds returns the mean of a measure over a run's rounds.
func overRounds(r *runner.Result, of func(*runner.Round) float64) (sum float64) {
	for i := range r.Rounds {
		sum += of(&r.Rounds[i])
	}
	return sum / float64(len(r.Rounds))
}

func (all Results) variantChart(m measure) dashboards.Chart {
	chart := dashboards.Chart{Title: capital(m.label) + ", mean over the rounds", YLabel: m.axis()}
	s := dashboards.Series{Name: m.key, Style: dashboards.Columns}
	for i, runs := range all.variants() {
		y, spread := runs.mean(func(r *runner.Result) float64 { return overRounds(r, m.of) })
		if s.X, s.Y = append(s.X, float64(i)), append(s.Y, y); len(runs) > 1 {
			s.Spread = append(s.Spread, spread)
		}
		chart.XNames = append(chart.XNames, cmp.Or(runs[0].Variant, runs[0].ID))
	}
	chart.Series = []dashboards.Series{s}
	return chart
}

// arrivalsChart draws the first run of each variant.
func (all Results) arrivalsChart() dashboards.Chart {
	chart := dashboards.Chart{Title: "The first round's messages, as the cloud received them", XLabel: "seconds", YLabel: "messages a second"}
	groups := all.variants()
	for _, runs := range groups {
		release := runs[0].Release
		if release == nil {
			continue
		}
		received, due, middle := dashboards.Series{Name: runs[0].Variant}, dashboards.Series{Name: "asked for"}, 0.5
		if len(groups) == 1 {
			received.Name, received.Style, middle = "received", dashboards.Bars, 0
		}
		for i, n := range release.Received {
			received.X, received.Y = append(received.X, (float64(i)+middle)*release.Step), append(received.Y, float64(n)/release.Step)
			if release.Correlation != nil {
				due.X, due.Y = append(due.X, (float64(i)+0.5)*release.Step), append(due.Y, release.Due[i]/release.Step)
			}
		}
		if len(groups) == 1 && release.Correlation != nil {
			chart.Series = append(chart.Series, due)
		}
		chart.Series = append(chart.Series, received)
	}
	return chart
}
