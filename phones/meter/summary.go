package meter

import (
	"slices"

	"github.com/simdc/deviceflow/phones/android"
)

// A Summary has the totals of one stage, or the mean of several such totals.
type Summary struct {
	Stage      Stage   `json:"stage"`
	Round      int     `json:"round,omitempty"`
	Seconds    float64 `json:"seconds"`
	Samples    int     `json:"samples"`
	LongestGap float64 `json:"longest_gap"` // seconds between two samples

	// Invalid says that the phone was, or may have been, on external power. The gauge then sees the
	// supply less the load, so Milliamps, Charge and Energy are missing.
	Invalid   bool  `json:"energy_invalid"`
	Milliamps Value `json:"current_ma"` // the mean
	Charge    Value `json:"charge_mah"`
	Energy    Value `json:"energy_mwh"`

	CPU     Value `json:"cpu_percent"` // the mean, of one core
	PSS     Value `json:"pss_kib"`     // the peak
	WiFi    Value `json:"wifi_bytes"`  // of the whole phone, both ways
	App     Value `json:"app_bytes"`
	ADB     Value `json:"adb_bytes"`
	Thermal Value `json:"thermal_status"` // the worst
}

// leastCovered is the share of a stage that must have readings for their mean to stand for all of it.
const leastCovered = 0.8

// A mean is a weighted mean of the values that are known.
type mean struct{ sum, weight Value }

func (m *mean) add(v Value, weight float64) {
	if v.Known() {
		m.sum += v * Value(weight)
		m.weight += Value(weight)
	}
}

// value returns the mean, or a missing value if the weights add up to less than least.
func (m mean) value(least float64) Value {
	if m.weight == 0 || float64(m.weight) < least {
		return android.Missing()
	}
	return m.sum / m.weight
}

// larger returns the larger of two values, and ignores a missing one.
func larger(a, b Value) Value { return max(a.Or(b), b.Or(a)) }

// Stages sums up each stage that was gone through, in order.
func (r Recording) Stages() (stages []Summary) {
	for from := 0; from < len(r.Samples)-1; {
		first := r.Samples[from+1]
		to := from + 1
		for to+1 < len(r.Samples) && r.Samples[to+1].Stage == first.Stage && r.Samples[to+1].Round == first.Round {
			to++
		}
		stages = append(stages, summarise(r.Samples[from:to+1]))
		from = to
	}
	return stages
}

// summarise sums up one stage, and integrates by trapezoids. samples[0] is the last sample of the stage before.
func summarise(samples []Sample) Summary {
	last := samples[len(samples)-1]
	missing := android.Missing()
	total := Summary{
		Stage: last.Stage, Round: last.Round, Seconds: last.Seconds - samples[0].Seconds, Samples: len(samples) - 1,
		Invalid: slices.ContainsFunc(samples, func(s Sample) bool { return s.Supply != android.OnBattery }),
		PSS:     missing, App: missing, Thermal: missing,
	}
	var milliamps, milliwatts, cpu mean
	for i, s := range samples[1:] {
		before := samples[i]
		gap := s.Seconds - before.Seconds
		if !total.Invalid {
			milliamps.add((before.Milliamps+s.Milliamps)/2, gap)
			milliwatts.add((before.Milliamps*before.Millivolts+s.Milliamps*s.Millivolts)/2000, gap)
		}
		cpu.add(s.CPU, gap)
		total.LongestGap = max(total.LongestGap, gap)
		total.PSS = larger(total.PSS, s.PSS)
		total.Thermal = larger(total.Thermal, s.Thermal)
		total.WiFi += s.WiFiReceived + s.WiFiSent
		total.App = total.App.Plus(s.AppReceived + s.AppSent)
		total.ADB += s.ADB
	}
	hours := Value(total.Seconds / 3600)
	least := leastCovered * total.Seconds
	total.CPU = cpu.value(0)
	total.Milliamps = milliamps.value(least)
	total.Charge = total.Milliamps * hours
	total.Energy = milliwatts.value(least) * hours
	return total
}

// A Group sums up the recordings of one grade and kind. Simulated and physical phones never share a group.
type Group struct {
	Grade     string `json:"grade"`
	Kind      string `json:"kind"`
	Simulated bool   `json:"simulated"`
	Phones    int    `json:"phones"`
	// Stages has each stage's mean over the phones and the rounds. A mean is invalid only if all its parts are.
	Stages []Summary `json:"stages"`
	// LeftOut counts the stages, of each phone and round, whose energy is invalid.
	LeftOut int `json:"left_out"`
	// Charge and Energy add up the known values in Stages, so they stand for one phone and one round.
	Charge Value `json:"charge_mah"`
	Energy Value `json:"energy_mwh"`
}

// Groups sums up recordings by grade and stage.
func Groups(recordings []Recording) (groups []Group) {
	var members [][]Summary
	for n, r := range recordings {
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Grade == r.Grade && g.Kind == r.Kind && g.Simulated == r.Simulated })
		if i < 0 {
			i = len(groups)
			members = append(members, nil)
			groups = append(groups, Group{
				Grade: r.Grade, Kind: r.Kind, Simulated: r.Simulated,
				Charge: android.Missing(), Energy: android.Missing(),
			})
		}
		if !slices.ContainsFunc(recordings[:n], func(earlier Recording) bool { return earlier.Subject == r.Subject }) {
			groups[i].Phones++ // a task that was resumed has several recordings of one phone
		}
		members[i] = append(members[i], r.Stages()...)
	}
	for i := range groups {
		for _, stage := range Stages {
			groups[i].add(slices.DeleteFunc(slices.Clone(members[i]), func(s Summary) bool { return s.Stage != stage }))
		}
	}
	return groups
}

// add appends to g.Stages the mean of one stage. times has a summary for each phone and round that went through the stage.
func (g *Group) add(times []Summary) {
	if len(times) == 0 {
		return
	}
	average := func(field func(Summary) Value) Value {
		var m mean
		for _, s := range times {
			m.add(field(s), 1)
		}
		return m.value(0)
	}
	// A rate is a mean over time. Rounds differ: the last one's After is long, and the others' may be an instant.
	rate := func(field func(Summary) Value) Value {
		var m mean
		for _, s := range times {
			m.add(field(s), s.Seconds)
		}
		return m.value(0)
	}
	total := Summary{
		Stage: times[0].Stage, Invalid: true, Thermal: android.Missing(),
		Seconds:   float64(average(func(s Summary) Value { return Value(s.Seconds) })),
		Milliamps: rate(func(s Summary) Value { return s.Milliamps }),
		Charge:    average(func(s Summary) Value { return s.Charge }),
		Energy:    average(func(s Summary) Value { return s.Energy }),
		CPU:       rate(func(s Summary) Value { return s.CPU }),
		PSS:       average(func(s Summary) Value { return s.PSS }),
		WiFi:      average(func(s Summary) Value { return s.WiFi }),
		App:       average(func(s Summary) Value { return s.App }),
		ADB:       average(func(s Summary) Value { return s.ADB }),
	}
	for _, s := range times {
		total.Samples += s.Samples
		total.LongestGap = max(total.LongestGap, s.LongestGap)
		total.Thermal = larger(total.Thermal, s.Thermal)
		if s.Invalid {
			g.LeftOut++
		} else {
			total.Invalid = false
		}
	}
	g.Stages = append(g.Stages, total)
	g.Charge = g.Charge.Plus(total.Charge)
	g.Energy = g.Energy.Plus(total.Energy)
}
