package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// listedDevices is how many devices the table of participation has at most.
const listedDevices = 20

// deviceSections show what the runs asked of their devices. A section is left out if it would be empty.
func (all Results) deviceSections() (sections []dashboards.Section) {
	if slices.ContainsFunc(all, func(r *runner.Result) bool { return r.Work.Total().Turns > 0 }) {
		sections = append(sections, all.wasteSection())
	}
	if slices.ContainsFunc(all, hasStaleness) {
		sections = append(sections, all.stalenessSection())
	}
	if slices.ContainsFunc(all, func(r *runner.Result) bool { return len(r.Participation) > 1 && r.Work.Total().Turns > 0 }) {
		sections = append(sections, all.participationSection())
	}
	return sections
}

// wastedShare returns the share of the devices' busy time that went into updates which the cloud did not take.
// Where no time passed, it is the share of their turns.
func wastedShare(r *runner.Result) float64 {
	total, used := r.Work.Total(), r.Work.Used
	if total.Seconds > 0 {
		return 1 - used.Seconds/total.Seconds
	}
	return 1 - float64(used.Turns)/float64(total.Turns)
}

func percent(share float64) string {
	if math.IsNaN(share) {
		return "-"
	}
	return text.Decimal(100*share, 1) + "%"
}

func (all Results) wasteSection() dashboards.Section {
	section := dashboards.Section{
		Title: "Wasted work",
		Note: "A turn lasts from a device's selection until its update arrives, or the server gives up on it. " +
			"It is wasted if the update was too stale, was dropped, was never made, or was unfinished when the task ended.",
	}
	table := dashboards.Table{Head: []string{"Turns that were", "Turns", "Share", "Device seconds", "Bytes sent"}}
	if len(all) > 1 {
		table.Head = slices.Insert(table.Head, 0, "Variant")
		section.Note += " A variant's seeds are averaged."
	}
	fates := []struct {
		name string
		of   func(runner.Work) runner.Effort
	}{
		{"used", func(w runner.Work) runner.Effort { return w.Used }},
		{"stale", func(w runner.Work) runner.Effort { return w.Stale }},
		{"dropped", func(w runner.Work) runner.Effort { return w.Dropped }},
		{"failed", func(w runner.Work) runner.Effort { return w.Failed }},
		{"unfinished", func(w runner.Work) runner.Effort { return w.Unfinished }},
	}
	for _, runs := range all.variants() {
		total := runs.mean(func(r *runner.Result) float64 { return float64(r.Work.Total().Turns) })
		for _, fate := range fates {
			turns := runs.mean(func(r *runner.Result) float64 { return float64(fate.of(r.Work).Turns) })
			if turns == 0 {
				continue
			}
			row := []string{
				fate.name, text.Count(int(math.Round(turns))), percent(turns / total),
				text.Decimal(runs.mean(func(r *runner.Result) float64 { return fate.of(r.Work).Seconds }), 1),
				humanize.Bytes(uint64(runs.mean(func(r *runner.Result) float64 { return float64(fate.of(r.Work).Bytes) }))),
			}
			if len(all) > 1 {
				row = slices.Insert(row, 0, runs.markedName())
			}
			table.Rows = append(table.Rows, row)
		}
	}
	section.Tables = []dashboards.Table{table}
	return section
}

func hasStaleness(r *runner.Result) bool {
	return slices.ContainsFunc(r.Rounds, func(round runner.Round) bool { return meanStaleness(&round) > 0 })
}

func (all Results) stalenessSection() dashboards.Section {
	chart := dashboards.Chart{Title: "Updates by their staleness" + all.repeatsSuffix(), XLabel: "versions behind", YLabel: "updates"}
	variants := all.variants()
	for _, runs := range variants {
		counts := map[int]int{0: 0}
		for _, r := range runs {
			for _, round := range r.Rounds {
				for staleness, n := range round.Staleness {
					counts[staleness] += n
				}
			}
		}
		series := dashboards.Series{Name: runs.markedName()}
		if len(variants) == 1 {
			series.Style = dashboards.Columns
		}
		for staleness := range slices.Max(slices.Collect(maps.Keys(counts))) + 2 { // The last point brings a line down to zero.
			addPoint(&series, float64(staleness), float64(counts[staleness])/float64(len(runs)))
		}
		chart.Series = append(chart.Series, series)
	}
	return dashboards.Section{
		Title:  "Staleness",
		Note:   "An update's staleness is how many models were made between its device's selection and its arrival.",
		Charts: []dashboards.Chart{chart, all.lineChart(stalenessMeasure, all.commonAxis())},
	}
}

// byUse returns a run's devices, from the one with the most updates used to the one with the fewest.
func byUse(r *runner.Result) []runner.Participant {
	return slices.SortedStableFunc(slices.Values(r.Participation), func(a, b runner.Participant) int {
		return cmp.Or(cmp.Compare(b.Used, a.Used), cmp.Compare(a.Selected, b.Selected))
	})
}

func (all Results) participationSection() dashboards.Section {
	chart := dashboards.Chart{Title: "Turns of each device", XLabel: "devices, by updates used", YLabel: "turns"}
	line := func(name string, devices []runner.Participant, of func(runner.Participant) int) {
		series := dashboards.Series{Name: name}
		for i, device := range devices {
			addPoint(&series, float64(i+1), float64(of(device)))
		}
		chart.Series = append(chart.Series, series)
	}
	used := func(p runner.Participant) int { return p.Used }
	if len(all) > 1 {
		chart.Title = "Updates used of each device, in each variant's first run"
		for _, runs := range all.variants() {
			line(runs.markedName(), byUse(runs[0]), used)
		}
		return dashboards.Section{Title: "Participation", Charts: []dashboards.Chart{chart}}
	}

	devices := byUse(all[0])
	line("used", devices, used)
	line("selected", devices, func(p runner.Participant) int { return p.Selected })
	table := dashboards.Table{Title: "The least used devices", Head: []string{"Device", "Selected", "Used"}}
	for _, device := range slices.Backward(devices[max(len(devices)-listedDevices, 0):]) {
		table.Add(device.Device, text.Count(device.Selected), text.Count(device.Used))
	}
	return dashboards.Section{
		Title:  "Participation",
		Note:   describeParticipation(devices, all[0].Devices),
		Charts: []dashboards.Chart{chart},
		Tables: []dashboards.Table{table},
	}
}

func describeParticipation(devices []runner.Participant, fleet int) string {
	var unselected, unused int
	for _, device := range devices {
		if device.Selected == 0 {
			unselected++
		} else if device.Used == 0 {
			unused++
		}
	}
	which := text.Count(fleet) + " devices"
	if len(devices) < fleet {
		which = fmt.Sprintf("%s devices taken at even steps from the fleet's %s", text.Count(len(devices)), text.Count(fleet))
	}
	return fmt.Sprintf("Of %s, %s were never selected, and %s more never had an update used.",
		which, text.Count(unselected), text.Count(unused))
}

// devicesChart draws what became of a run's devices in each round. It leaves out what never happened.
func devicesChart(r *runner.Result) dashboards.Chart {
	chart := dashboards.Chart{Title: "Devices in a round", XLabel: "round", YLabel: "devices"}
	add := func(name string, of func(*runner.Round) int) {
		series := dashboards.Series{Name: name}
		for i := range r.Rounds {
			addPoint(&series, float64(r.Rounds[i].Round), float64(of(&r.Rounds[i])))
		}
		if slices.Max(series.Y) > 0 {
			chart.Series = append(chart.Series, series)
		}
	}
	add("selected", func(round *runner.Round) int { return round.Devices })
	add("in the model", func(round *runner.Round) int { return round.Updates })
	add("stale", func(round *runner.Round) int { return round.Stale })
	add("dropped", func(round *runner.Round) int { return round.Dropped })
	add("failed", func(round *runner.Round) int { return round.Failed })
	return chart
}
