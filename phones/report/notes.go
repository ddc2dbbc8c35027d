package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
)

// caveats are the warnings that a recording may need, each with the test of whether it does.
var caveats = []struct {
	text    string
	applies func(meter.Recording) bool
}{
	{"simulated, so these figures say nothing of a physical phone", func(r meter.Recording) bool { return r.Simulated }},
	{
		"on external power, so energy is invalid for those stages and left out of means and totals; use ADB over Wi-Fi, with no cable",
		sampled(func(s meter.Sample) bool { return s.Supply == android.External }),
	},
	{
		"the supply is unknown, so energy is invalid; if the battery's state was frozen, run `adb shell dumpsys battery reset`",
		sampled(func(s meter.Sample) bool { return s.Supply == android.UnknownSupply }),
	},
	{"no source of current can be read", func(r meter.Recording) bool { return r.Sources.Current == "" }},
	{
		"the unit and sign of the current are unknown; unplug it, or give `current` in the phones file",
		func(r meter.Recording) bool {
			return r.Sources.Current != "" && r.Sources.Convention == "" && !showsNoDischarge(r)
		},
	},
	{"on battery its gauge often showed no discharge, so it does not work, or `current` in the phones file is wrong", showsNoDischarge},
	{
		"the current is Android's cached copy, which is seldom renewed; trust it only over long stages",
		func(r meter.Recording) bool { return r.Sources.Cached() },
	},
	{"training took under a second, which is too short for the gauges of current and CPU", func(r meter.Recording) bool {
		return slices.ContainsFunc(r.Stages(), func(s meter.Summary) bool { return s.Stage == meter.Training && s.Seconds < 1 })
	}},
	{"throttled by heat", sampled(func(s meter.Sample) bool { return s.Thermal > 0 })},
	{"some samples end with a round, since the task was still running when they were stored", func(r meter.Recording) bool {
		return r.Error == "" && !sampled(func(s meter.Sample) bool { return s.Stage == meter.Closed })(r)
	}},
}

// sampled returns a function that reports whether any sample of a recording passes the test.
func sampled(test func(meter.Sample) bool) func(meter.Recording) bool {
	return func(r meter.Recording) bool { return slices.ContainsFunc(r.Samples, test) }
}

// showsNoDischarge reports whether over a fifth of the samples are readings on battery that gave no current.
func showsNoDischarge(r meter.Recording) bool {
	useless := 0
	for _, s := range r.Samples {
		if s.Supply == android.OnBattery && s.Raw.Known() && !s.Milliamps.Known() {
			useless++
		}
	}
	return 5*useless > len(r.Samples)
}

// Notes say what a reader must know before trusting the figures.
func Notes(recordings []meter.Recording) (notes []string) {
	for _, caveat := range caveats {
		var ids []string
		for _, r := range recordings {
			if caveat.applies(r) && !slices.Contains(ids, r.Phone) {
				ids = append(ids, r.Phone)
			}
		}
		if len(ids) > 3 {
			ids = append(ids[:3], fmt.Sprintf("and %d more", len(ids)-3))
		}
		if len(ids) > 0 {
			notes = append(notes, strings.Join(ids, ", ")+": "+caveat.text+".")
		}
	}
	for _, r := range recordings {
		if r.Error != "" {
			notes = append(notes, r.Phone+": the samples end early: "+r.Error+".")
		}
	}
	return notes
}
