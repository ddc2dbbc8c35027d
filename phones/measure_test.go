package phones_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/phones/report"
)

// measure measures all of a lab's phones, and returns the recordings in their order.
func measure(t *testing.T, lab *phonerig.Lab, config phones.Config, trial phones.Measurement) []meter.Recording {
	t.Helper()
	var ids []string
	for _, p := range lab.Phones {
		ids = append(ids, p.Serial)
	}
	recordings, err := cluster(t, lab, config).Measure(t.Context(), ids, trial)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range recordings {
		if got := stagesOf(r); !slices.Equal(got, meter.Stages) || !r.Simulated {
			t.Fatalf("%s went through %v; simulated: %v", r.Model, got, r.Simulated)
		}
	}
	return recordings
}

func stagesOf(r meter.Recording) (stages []meter.Stage) {
	for _, s := range r.Stages() {
		stages = append(stages, s.Stage)
	}
	return stages
}

const training = 2 // the index of meter.Training in meter.Stages

func TestEveryVendorsGaugeGivesTheSameFigures(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Stock, phonerig.Guarded, phonerig.Milli, phonerig.Inverse, phonerig.Old, phonerig.Sealed)
	for i, r := range measure(t, lab, phones.Config{}, phones.Measurement{Command: []string{"sleep", "0.3"}}) {
		profile, s := lab.Phones[i].Profile, r.Stages()[training]
		if profile.Gauge == "" {
			if s.Milliamps.Known() || s.Energy.Known() || s.Invalid || r.Samples[0].Millivolts != 3871 {
				t.Errorf("with no gauge: %+v", s)
			}
			continue
		}
		wantEnergy := 412 * 3.871 * s.Seconds / 3600
		rightSource := strings.Contains(r.Sources.Current+" dumpsys", profile.Gauge)
		if !rightSource || !near(s.Milliamps, 412, 1e-9) || !near(s.Energy, wantEnergy, 1e-9) {
			t.Errorf("%s: %v mA and %v mWh from %+v", r.Model, s.Milliamps, s.Energy, r.Sources)
		}
		if idle := r.Stages()[0]; idle.CPU.Known() || idle.PSS.Known() || !(s.PSS > 0) || !(s.WiFi > 0) || !s.CPU.Known() {
			t.Errorf("%s: idle %+v, training %+v", r.Model, idle, s)
		}
		if profile.HiddenStat && s.CPU < meter.Value(phonerig.TopPercent*profile.Cores) {
			t.Errorf("%s: top gave %v%%", r.Model, s.CPU)
		}
	}
	rig.Eventually(t, lab.Tidy)
}

func near(got meter.Value, want, share float64) bool {
	return math.Abs(float64(got)-want) <= share*math.Abs(want)
}

func TestAKnownCurrentIntegratesToWithinOnePercent(t *testing.T) {
	t.Parallel()
	load := func(s float64) float64 { return 400 + 30*s + 150*math.Sin(s/2) }
	integral := func(s float64) float64 { return 400*s + 15*s*s - 300*math.Cos(s/2) }
	lab := phonerig.New(t, with(phonerig.Guarded, func(p *phonerig.Profile) { p.Load = load }))
	r := measure(t, lab, phones.Config{}, phones.Measurement{Command: []string{"sleep", "2"}})[0]

	from := lab.Phones[0].Uptime() - time.Since(r.Started).Seconds()
	want := (integral(from+r.Samples[len(r.Samples)-1].Seconds) - integral(from)) / 3600
	if got := meter.Groups([]meter.Recording{r})[0].Charge; !near(got, want, 0.01) {
		t.Errorf("the charge is %v mAh, want %v", got, want)
	}
}

func TestEnergyOnACableIsInvalid(t *testing.T) {
	t.Parallel()
	plugged := with(phonerig.Stock, func(p *phonerig.Profile) { p.Plugged = true })
	lab := phonerig.New(t, phonerig.Stock, plugged, plugged)
	told := map[string]phones.Settings{lab.Phones[2].Serial: {Current: android.NegativeMicroamps}}
	recordings := measure(t, lab, phones.Config{Phones: told}, phones.Measurement{Command: []string{"true"}})

	if s := recordings[1].Samples[0]; s.Milliamps.Known() || s.Raw != 238000 {
		t.Errorf("a convention was guessed on a cable: %+v", s)
	}
	if s := recordings[2].Samples[0]; s.Milliamps != -238 || !recordings[2].Stages()[training].Invalid {
		t.Errorf("charging reads as %+v", s)
	}
	if all, alone := meter.Groups(recordings)[0], meter.Groups(recordings[:1])[0]; all.LeftOut != 10 || all.Energy != alone.Energy {
		t.Errorf("%d stages are left out, and the total is %v for %v", all.LeftOut, all.Energy, alone.Energy)
	}
	rig.Contains(t, report.Text(recordings[1:]), "invalid", "on external power", "(simulated)")
}

func TestAGaugeThatShowsNoDischargeGivesNoEnergy(t *testing.T) {
	t.Parallel()
	showing := func(p phonerig.Profile, milliamps float64) phonerig.Profile {
		p.Load = func(float64) float64 { return milliamps }
		return p
	}
	lab := phonerig.New(t,
		showing(phonerig.Milli, 0), showing(phonerig.Stock, 0), showing(phonerig.Stock, math.MaxInt32/1000), phonerig.Stock)
	wrong := map[string]phones.Settings{lab.Phones[3].Serial: {Current: android.PositiveMicroamps}}
	for _, r := range measure(t, lab, phones.Config{Phones: wrong}, phones.Measurement{Command: []string{"true"}}) {
		alone := []meter.Recording{r}
		if g := meter.Groups(alone)[0]; g.Charge.Known() || g.Energy.Known() || r.Samples[0].Milliamps.Known() {
			t.Errorf("readings of %v gave %v mAh", r.Samples[0].Raw, g.Charge)
		}
		rig.Contains(t, report.Text(alone), "its gauge often showed no discharge")
	}
}

func TestStaleFirstReadingsDoNotDecideTheConvention(t *testing.T) {
	t.Parallel()
	var readings atomic.Int64
	lab := phonerig.New(t, with(phonerig.Stock, func(p *phonerig.Profile) {
		p.Load = func(float64) float64 {
			if readings.Add(1) <= 5 {
				return -1 // the trickle of a cable that has just been pulled, which would pass for 1 A
			}
			return 412
		}
	}))
	r := measure(t, lab, phones.Config{}, phones.Measurement{Command: []string{"sleep", "0.3"}})[0]
	if !near(r.Stages()[training].Milliamps, 412, 1e-9) {
		t.Errorf("%v mA, written as %s", r.Stages()[training].Milliamps, r.Sources.Convention)
	}
}

func TestTheCPUOfAnAppsLaunchIsCounted(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, with(phonerig.Stock, func(p *phonerig.Profile) { p.SlowLaunch = 1500 * time.Millisecond }))
	lab.Phones[0].Install("com.example.trainer", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; exec sleep 100")
	if launch := measure(t, lab, phones.Config{}, phones.Measurement{App: "com.example.trainer"})[0].Stages()[1]; !(launch.CPU > 0) {
		t.Errorf("its launch is %+v", launch)
	}
}

const spin = "while :; do :; done"

func TestACommandIsMeasuredWithItsChildrenAndStoppedOnTime(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Stock)
	file := write(t, t.TempDir(), hostile, "#!/bin/sh\n[ $# = 1 ] || exit 9; sh -c '"+spin+"' & wait")
	trial := phones.Measurement{Command: []string{"./" + hostile, hostile}, Files: []string{file}, For: 500 * time.Millisecond}
	stages := measure(t, lab, phones.Config{}, trial)[0].Stages()
	if cpu := stages[training].CPU; !(cpu > 0 && cpu < 120) || stages[training+1].CPU.Known() {
		t.Errorf("its CPU is %v%%, and then %v%%", cpu, stages[training+1].CPU)
	}
	rig.Eventually(t, lab.Tidy)
}

func TestAnAppWithAHostileNameIsMeasured(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Stock, phonerig.Inverse, phonerig.Milli) // each has another source of an app's traffic
	apk := write(t, t.TempDir(), "app.apk", "# package: "+hostile+"\nexec sleep 100")
	for i, r := range measure(t, lab, phones.Config{}, phones.Measurement{App: hostile, APK: apk}) {
		s := r.Stages()[training]
		if r.Kind != meter.App || !(s.PSS > 1) || !(s.App > 0) || !s.CPU.Known() || r.Stages()[4].PSS.Known() {
			t.Errorf("%s: %+v", r.Model, s)
		}
		for _, call := range slices.Concat(lab.Phones[i].Calls("pidof"), lab.Phones[i].Calls("am"), lab.Phones[i].Calls("pm")) {
			if last := call[len(call)-1]; strings.TrimSuffix(last, "/.Main") != hostile && call[1] != "install" {
				t.Errorf("the phone ran %q", call)
			}
		}
	}
	rig.Eventually(t, lab.Tidy)
}

func TestFailedMeasurementsSayWhy(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Stock, with(phonerig.Stock, func(p *phonerig.Profile) { p.Unauthorized = true }))
	c, good := cluster(t, lab, phones.Config{}), lab.Phones[0]
	fails := func(id string, trial phones.Measurement, want string) []meter.Recording {
		t.Helper()
		recordings, err := c.Measure(t.Context(), []string{id}, trial)
		rig.Contains(t, fmt.Sprint(err), want)
		return recordings
	}
	fails(lab.Phones[1].Serial, phones.Measurement{App: "a.b"}, "it is unauthorized: unlock the phone")
	fails("other", phones.Measurement{App: "a.b"}, "no such phone")
	fails(good.Serial, phones.Measurement{App: "a.b"}, `"a.b" is not installed`)
	fails(good.Serial, phones.Measurement{App: "a.b", APK: write(t, t.TempDir(), "a.apk", "rubbish")}, "INSTALL_PARSE_FAILED_NOT_APK")
	fails(good.Serial, phones.Measurement{Command: []string{"sh", "-c", "echo no data >&2; exit 3"}}, "status 3: no data")

	good.After("read -r go", 1, good.Unplug)
	got := fails(good.Serial, phones.Measurement{Command: []string{"sleep", "100"}}, "is lost")
	if len(got) != 1 || len(got[0].Samples) < 3 || got[0].Error == "" {
		t.Errorf("what was sampled until then is %+v", got)
	}
	rig.Eventually(t, lab.Tidy)
}
