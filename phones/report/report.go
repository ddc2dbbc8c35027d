// Package report lays out phones and their samples as tables and charts.
//
// It serves the deviceflow command, and its names may change in any release.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
)

const absent = "-"

// figure formats a value, or returns a dash if it is missing.
func figure(format string, v meter.Value) string {
	if !v.Known() {
		return absent
	}
	return fmt.Sprintf(format, v)
}

func size(bytes meter.Value) string {
	if !bytes.Known() {
		return absent
	}
	return humanize.Bytes(uint64(bytes))
}

// Labelled adds "(simulated)" to the name of something simulated, unless the name already says so.
func Labelled(name string, simulated bool) string {
	if simulated && !strings.HasPrefix(name, "Simulated") {
		return name + " (simulated)"
	}
	return name
}

// Phones lists phones.
func Phones(list []phones.Phone) dashboards.Table {
	table := dashboards.Table{Head: []string{"Phone", "Model", "Android", "ABI", "Cores", "GHz", "Memory", "Battery", "Grade", "State"}}
	for _, p := range list {
		battery := figure("%.0f%%", p.Battery)
		if p.Supply == android.External {
			battery += " plugged"
		}
		abi := absent
		if len(p.ABIs) > 0 {
			abi = p.ABIs[0]
		}
		model := Labelled(cmp.Or(p.Model, absent), p.Simulated)
		table.Rows = append(table.Rows, []string{
			p.ID, model, cmp.Or(p.Android, absent), abi,
			figure("%.0f", p.Cores), figure("%.2f", p.Gigahertz), figure("%.1f GB", p.Memory),
			battery, cmp.Or(p.Grade, absent), p.State,
		})
	}
	return table
}

func describeKind(kind string) string {
	switch kind {
	case meter.App:
		return "an app"
	case meter.Shell:
		return "a shell program"
	default:
		return ""
	}
}

// Stages has a table for each grade, with each stage's mean over the grade's phones and over the rounds.
func Stages(recordings []meter.Recording) (tables []dashboards.Table) {
	for _, g := range meter.Groups(recordings) {
		title := fmt.Sprintf("Grade %s, %s, %s", cmp.Or(g.Grade, "none"), describeKind(g.Kind), english.Plural(g.Phones, "phone", ""))
		table := dashboards.Table{
			Title: Labelled(title, g.Simulated),
			Head:  []string{"Stage", "Seconds", "mA", "mAh", "mWh", "CPU %", "PSS MiB", "Phone's Wi-Fi", "App's traffic", "ADB"},
		}
		for _, s := range g.Stages {
			energy := []string{figure("%.0f", s.Milliamps), figure("%.4f", s.Charge), figure("%.4f", s.Energy)}
			if s.Invalid {
				energy = []string{"invalid", "invalid", "invalid"}
			}
			table.Rows = append(table.Rows, slices.Concat([]string{string(s.Stage), fmt.Sprintf("%.2f", s.Seconds)}, energy,
				[]string{figure("%.0f", s.CPU), figure("%.1f", s.PSS/1024), size(s.WiFi), size(s.App), size(s.ADB)}))
		}
		table.Rows = append(table.Rows, []string{"total", "", "", figure("%.4f", g.Charge), figure("%.4f", g.Energy), "", "", "", "", ""})
		tables = append(tables, table)
	}
	return tables
}

// Text is the stages and the notes, for a terminal.
func Text(recordings []meter.Recording) string {
	var parts []string
	for _, table := range Stages(recordings) {
		parts = append(parts, table.Terminal())
	}
	for _, note := range Notes(recordings) {
		parts = append(parts, note+"\n")
	}
	return strings.Join(parts, "\n")
}

// Sources says for each phone where its figures came from, and how evenly it was sampled.
func Sources(recordings []meter.Recording) dashboards.Table {
	table := dashboards.Table{
		Title: "Sources",
		Head:  []string{"Phone", "Model", "Grade", "Current from", "Written as", "Samples", "Longest gap"},
	}
	for _, r := range recordings {
		gap := 0.0
		for _, s := range r.Stages() {
			gap = max(gap, s.LongestGap)
		}
		currentSource := strings.TrimPrefix(r.Sources.Current, "cat /sys/class/power_supply/")
		table.Rows = append(table.Rows, []string{
			r.Phone, Labelled(r.Model, r.Simulated), cmp.Or(r.Grade, absent), cmp.Or(currentSource, absent),
			cmp.Or(string(r.Sources.Convention), absent), strconv.Itoa(len(r.Samples)), fmt.Sprintf("%.2f s", gap),
		})
	}
	return table
}

// leastGap is the shortest time, in seconds, after which a sample is charted. Over a shorter time,
// the kernel's ticks of 10 ms would make noise of the CPU figure.
const leastGap = 0.05

// Charts draws CPU, memory and current over time, for the first phone of each grade.
func Charts(recordings []meter.Recording) (charts []dashboards.Chart) {
	for _, measure := range []struct {
		title, unit string
		read        func(meter.Sample) meter.Value
	}{
		{"CPU", "% of one core", func(s meter.Sample) meter.Value { return s.CPU }},
		{"Memory", "PSS in MiB", func(s meter.Sample) meter.Value { return s.PSS / 1024 }},
		{"Current out of the battery", "mA", func(s meter.Sample) meter.Value {
			if s.Supply != android.OnBattery {
				return android.Missing()
			}
			return s.Milliamps
		}},
	} {
		chart := dashboards.Chart{Title: measure.title, XLabel: "seconds", YLabel: measure.unit}
		drawn := map[string]bool{} // by grade
		for _, r := range recordings {
			series := dashboards.Series{Name: Labelled(cmp.Or(r.Grade, "no grade")+": "+r.Phone, r.Simulated)}
			for i, s := range r.Samples {
				if v := measure.read(s); v.Known() && (i == 0 || s.Seconds-r.Samples[i-1].Seconds >= leastGap) {
					series.X, series.Y = append(series.X, s.Seconds), append(series.Y, float64(v))
				}
			}
			if len(series.X) > 0 && !drawn[r.Grade] {
				chart.Series = append(chart.Series, series)
				drawn[r.Grade] = true
			}
		}
		if len(chart.Series) > 0 {
			charts = append(charts, chart)
		}
	}
	return charts
}

// Sections returns the part of a page that tells of measured phones.
func Sections(recordings []meter.Recording) []dashboards.Section {
	if len(recordings) == 0 {
		return nil
	}
	const explanation = "Means over each grade's phones and over the rounds, so a total is that of one phone with one round. " +
		"A dash is what could not be read."
	return []dashboards.Section{
		{
			Title:  "Measured phones, by stage",
			Note:   strings.Join(append([]string{explanation}, Notes(recordings)...), " "),
			Tables: append(Stages(recordings), Sources(recordings)),
		},
		{Title: "Measured phones, over time", Note: "One phone of each grade.", Charts: Charts(recordings)},
	}
}
