package meter_test

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
)

// sampled returns a recording of a load in mA at 3.871 V, taken at uneven times about a second apart.
func sampled(seconds int, load func(float64) float64) (r meter.Recording) {
	for i := range seconds + 1 {
		at := float64(i) + 0.3*math.Sin(float64(i*(seconds-i)))
		r.Samples = append(r.Samples, meter.Sample{
			Seconds: at, Stage: meter.Training, Supply: android.OnBattery, Milliamps: meter.Value(load(at)), Millivolts: 3871,
		})
	}
	return r
}

func steady(float64) float64 { return 412 }

func TestChargeAndEnergy(t *testing.T) {
	if s := sampled(15, steady).Stages()[0]; !(math.Abs(float64(s.Charge)-1.717) < 0.0005 && math.Abs(float64(s.Energy)-6.645) < 0.0005) {
		t.Errorf("412 mA for 15 s is %v mAh and %v mWh", s.Charge, s.Energy)
	}
	s := sampled(60, func(at float64) float64 { return 300 + 5*at + 250*math.Sin(at/3) }).Stages()[0]
	if want := (300*60 + 2.5*60*60 + 750*(1-math.Cos(20))) / 3600; !(math.Abs(float64(s.Charge)/want-1) < 0.001) || s.LongestGap <= 1 {
		t.Errorf("the charge is %v mAh, want %v; the longest gap is %v", s.Charge, want, s.LongestGap)
	}
}

func TestAFewMissingReadingsAreBridgedAndManyAreNot(t *testing.T) {
	r := sampled(30, steady)
	r.Samples[9].Milliamps = android.Missing()
	if s := r.Stages()[0]; !(math.Abs(float64(s.Milliamps)-412) < 1e-9) {
		t.Errorf("with one missing, the mean is %v", s.Milliamps)
	}
	for i := range 15 {
		r.Samples[i].Milliamps = android.Missing()
	}
	if s := r.Stages()[0]; s.Charge.Known() || s.Invalid {
		t.Errorf("with half missing: %+v", s)
	}
}

func TestOneSampleOnACableSpoilsItsStageAlone(t *testing.T) {
	r := sampled(30, steady)
	for i := 16; i <= 30; i++ {
		r.Samples[i].Stage = meter.After
	}
	r.Samples[20].Supply = android.External
	g := meter.Groups([]meter.Recording{r})[0]
	if g.Stages[0].Invalid || !g.Stages[1].Invalid || g.Stages[1].Energy.Known() || g.Energy != g.Stages[0].Energy || g.LeftOut != 1 {
		t.Errorf("got %+v", g)
	}
}

func TestAGradesCurrentIsAMeanOverTime(t *testing.T) {
	short := sampled(1, func(float64) float64 { return 1000 })
	long := sampled(9, func(float64) float64 { return 100 })
	s := meter.Groups([]meter.Recording{short, long})[0].Stages[0]
	if !(math.Abs(float64(s.Milliamps)-190) < 1e-9 && math.Abs(float64(s.Charge)-190*s.Seconds/3600) < 1e-9) {
		t.Errorf("1 s at 1000 mA and 9 s at 100 mA came to %+v", s)
	}
}

func TestUnlikeRecordingsAreNotAveraged(t *testing.T) {
	all := make([]meter.Recording, 5) // the first and the last are of one phone
	all[1].Simulated = true
	all[2].Kind = meter.App
	all[3].Phone = "another"
	if groups := meter.Groups(all); len(groups) != 3 || groups[0].Phones != 2 || groups[0].Energy.Known() {
		t.Errorf("got %+v", groups)
	}
}

func TestWhatIsMissingStaysSoWhenStored(t *testing.T) {
	r, back := sampled(1, steady), meter.Recording{}
	r.Samples[0].PSS = android.Missing()
	text, err := json.Marshal(r)
	if err != nil || json.Unmarshal(text, &back) != nil || back.Samples[0].PSS.Known() || back.Samples[1].Milliamps != 412 {
		t.Errorf("%s came back as %+v, %v", text, back, err)
	}
}
