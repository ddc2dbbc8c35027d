package edge

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

func counted(n int, thing string) string { return english.Plural(n, thing, "") }

// Describe says in a few sentences what was run.
func (r *Results) Describe() string {
	text := fmt.Sprintf("%v simulated", engine.FromSeconds(r.Duration))
	if r.WarmUp > 0 {
		text += fmt.Sprintf(", the first %v as warm-up", engine.FromSeconds(r.WarmUp))
	}
	if r.Repeats == 1 {
		text += fmt.Sprintf(". One run with seed %d.", r.Seed)
	} else {
		text += fmt.Sprintf(". Means of %d repeats ± 95%% confidence, with seed %d.", r.Repeats, r.Seed)
	}
	switch {
	case r.Model == fogModel:
		return text
	case r.AsPublished:
		return text + "\nAs published: with EdgeCloudSim's defects."
	default:
		return text + "\nCorrected: without EdgeCloudSim's defects."
	}
}

// Warnings returns the warnings of all cases, each after the name of its case.
func (r *Results) Warnings() (all []string) {
	for _, c := range r.Results {
		for _, warning := range c.Warnings {
			all = append(all, describe(c.Scenario, c.Policy, c.Devices)+": "+warning)
		}
	}
	return all
}

// heading returns the heading of a figure's column, and the factor that converts the figure to the heading's unit.
func (r *Results) heading(name string) (words string, scale float64) {
	words = strings.ReplaceAll(name, "_", " ")
	first, _, _ := strings.Cut(words, " ")
	switch {
	case strings.HasSuffix(name, "_percent"):
		return strings.TrimSuffix(words, "percent") + "%", 1
	case r.Model == fogModel && name == "tasks":
		return "tuples", 1
	case r.Model == fogModel && name == "service_time":
		return "first loop ms", 1000
	case name == "energy":
		return "energy J", 1
	case !strings.HasSuffix(name, "time") && !strings.HasSuffix(name, "delay"):
		return words, 1
	case r.Model == fogModel:
		return first + " ms", 1000
	default:
		return first + " s", 1
	}
}

func (r *Results) caseHead() []string {
	if r.Model == fogModel {
		return []string{"scenario", "placement", "devices"}
	}
	return []string{"scenario", "policy", "devices"}
}

func (c Result) caseCells() []string { return []string{c.Scenario, c.Policy, strconv.Itoa(c.Devices)} }

// Summary has one row for each case.
func (r *Results) Summary() dashboards.Table {
	return r.table("", "", "", slices.Concat(r.headline())...)
}

// headline names the figures of the summary: how the work fared, and the resources that it used.
func (r *Results) headline() (work, use []string) {
	work = []string{"tasks", "failed_percent", "unfinished_percent", "service_time"}
	use = []string{"energy", "cost"}
	if r.Model == fogModel {
		return work, append([]string{"network_usage"}, use...)
	}
	return append(work, "network_delay"), use
}

// Details break the summary down. They name a case only by what sets it apart from the others.
func (r *Results) Details() (tables []dashboards.Table) {
	all := []dashboards.Table{
		r.placements(),
		r.table("Loops", "loops", "loop"),
		r.table("Nodes", "nodes", "node"),
		r.table("Tuples", "tuples", "tuple"),
		r.table("Failures by cause", "failures", ""),
		r.table("Tiers", "tiers", "tier", "tasks", "failed_percent", "service_time", "processing_time", "network_delay"),
		r.table("Use of the tiers", "tiers", "tier", "load_percent", "utilisation_percent", "energy", "cost"),
		r.table("Applications", "applications", "application"),
	}
	for _, t := range all {
		if len(t.Rows) > 0 {
			tables = append(tables, r.narrow(t))
		}
	}
	return tables
}

// narrow drops each of the columns that name a case if all cases have the same value in it.
func (r *Results) narrow(t dashboards.Table) dashboards.Table {
	for column, first := range slices.Backward(r.Results[0].caseCells()) {
		if slices.ContainsFunc(r.Results, func(c Result) bool { return c.caseCells()[column] != first }) {
			continue
		}
		t.Head = slices.Delete(t.Head, column, column+1)
		for i, row := range t.Rows {
			t.Rows[i] = slices.Delete(row, column, column+1)
		}
	}
	return t
}

// table lays out one section of the estimates. It has a column for each named figure, or for every figure if
// no names are given. If rowHead is not empty, a column with that heading has the names of the section's rows.
func (r *Results) table(title, section, rowHead string, names ...string) dashboards.Table {
	t := dashboards.Table{Title: title, Head: r.caseHead()}
	columns := map[string][]Estimate{} // by the figure's name
	all := len(names) == 0
	for _, c := range r.Results {
		for _, e := range c.Estimates {
			if e.Section != section {
				continue
			}
			if all && columns[e.Name] == nil {
				names = append(names, e.Name)
			}
			columns[e.Name] = append(columns[e.Name], e)
			if e.Name == names[0] { // The first figure starts a row.
				t.Rows = append(t.Rows, c.caseCells())
			}
		}
	}
	add := func(head string, cell func(row int) string) {
		t.Head = append(t.Head, head)
		for i := range t.Rows {
			t.Rows[i] = append(t.Rows[i], cell(i))
		}
	}
	if rowHead != "" {
		add(rowHead, func(row int) string { return columns[names[0]][row].Row })
	}
	for _, name := range names {
		head, scale := r.heading(name)
		cells := format(name, columns[name], scale)
		add(head, func(row int) string { return cells[row] })
	}
	return t
}

// decimalsFor returns enough decimals to give a column's largest figure four digits, and its smallest two.
func decimalsFor(name string, column []Estimate, scale float64) int {
	switch {
	case strings.HasSuffix(name, "_percent"):
		return 2
	case slices.Contains([]string{"tasks", "count", "finished", "executed"}, name):
		return 0
	}
	least, most := math.Inf(1), 0.0
	for _, e := range column {
		if e.Mean > 0 {
			least, most = min(least, scale*e.Mean), max(most, scale*e.Mean)
		}
	}
	if most == 0 {
		return 0
	}
	forLargest := 3 - math.Floor(math.Log10(most))
	forSmallest := 1 - math.Floor(math.Log10(least))
	return int(min(max(forLargest, forSmallest, 0), 6))
}

// format returns the cells of a column. They have margins, unless all the margins are zero.
func format(name string, column []Estimate, scale float64) []string {
	cells := make([]string, len(column))
	decimals := decimalsFor(name, column, scale)
	varies := slices.ContainsFunc(column, func(e Estimate) bool { return e.Margin > 1e-9*e.Mean })
	for i, e := range column {
		switch {
		case math.IsNaN(e.Mean):
			cells[i] = "–"
		case varies && !math.IsNaN(e.Margin):
			cells[i] = fmt.Sprintf("%.*f ± %.[1]*[3]f", decimals, scale*e.Mean, scale*e.Margin)
		default:
			cells[i] = fmt.Sprintf("%.*f", decimals, scale*e.Mean)
		}
	}
	return cells
}

// nodesNamed is how many kinds of node a cell lists. In an imported tree, each node is a kind of its own.
// The JSON has them all.
const nodesNamed = 5

func (r *Results) placements() dashboards.Table {
	t := dashboards.Table{Title: "Placement", Head: append(r.caseHead(), "module", "on")}
	for _, c := range r.Results {
		for _, module := range slices.Sorted(maps.Keys(c.Placement)) {
			var on []string
			for _, node := range slices.Sorted(maps.Keys(c.Placement[module])) {
				if n := c.Placement[module][node]; n > 1 {
					node = fmt.Sprintf("%d × %s", n, node)
				}
				on = append(on, node)
			}
			if len(on) > nodesNamed+1 {
				on = append(on[:nodesNamed], fmt.Sprintf("and %d more", len(on)-nodesNamed))
			}
			t.Rows = append(t.Rows, append(c.caseCells(), module, strings.Join(on, ", ")))
		}
	}
	return t
}
