package alloc_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/alloc"
)

// played hands devices to workers one by one, and returns when the last is done.
func played(devices, workers int, startup, each time.Duration) (end time.Duration, possible bool) {
	if devices == 0 || workers == 0 {
		return 0, devices == 0
	}
	busy := slices.Repeat([]time.Duration{startup}, workers)
	for i := range devices {
		busy[i%workers] += each
	}
	return slices.Max(busy), true
}

// bruteForce tries every combination of splits.
func bruteForce(grades []alloc.Grade) (best time.Duration, logical []int) {
	var try func(chosen []int, end time.Duration)
	try = func(chosen []int, end time.Duration) {
		if len(chosen) == len(grades) {
			if logical == nil || end < best || end == best && sum(chosen) > sum(logical) {
				best, logical = end, slices.Clone(chosen)
			}
			return
		}
		g := grades[len(chosen)]
		for x := 0; x <= g.Devices-g.Benchmark; x++ {
			servers, ok := played(x, g.Bundles/g.PerDevice, 0, g.Times.Logical)
			phones, phonesOK := played(g.Devices-g.Benchmark-x, g.Phones, g.Times.Startup, g.Times.Phone)
			measured, _ := played(g.Benchmark, g.Benchmark, g.Times.Startup, g.Times.Phone)
			if ok && phonesOK && (g.Logical == nil || *g.Logical == x) {
				try(append(chosen, x), max(end, servers, phones, measured))
			}
		}
	}
	try(nil, 0)
	return best, logical
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func randomGrades(r *rand.Rand) []alloc.Grade {
	grades := make([]alloc.Grade, 1+r.IntN(3))
	units := []time.Duration{1, time.Millisecond, time.Hour}
	unit := units[r.IntN(len(units))]
	for i := range grades {
		grades[i] = alloc.Grade{
			Devices: r.IntN(16), Benchmark: r.IntN(3) * r.IntN(2), Bundles: r.IntN(9), PerDevice: 1 + r.IntN(3), Phones: r.IntN(4),
			Times: alloc.Times{
				Logical: unit * time.Duration(r.IntN(12)),
				Phone:   unit * time.Duration(r.IntN(8)),
				Startup: unit * time.Duration(r.IntN(25)),
			},
		}
		if r.IntN(10) == 0 {
			grades[i].Logical = new(r.IntN(8))
		}
	}
	return grades
}

func TestBestEqualsBruteForce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var solved, refused, noBundles, noPhones int
	for range 8000 {
		grades := randomGrades(r)
		best, logical := bruteForce(grades)
		plan, err := alloc.Best(grades)
		if (err != nil) != (logical == nil) {
			t.Fatalf("%+v: error %v, but brute force finds %v", grades, err, logical)
		}
		if err != nil {
			refused++
			continue
		}
		solved++
		var slowest time.Duration
		for i, s := range plan.Splits {
			if s.Logical != logical[i] || s.Logical+s.Phones+s.Benchmark != grades[i].Devices {
				t.Fatalf("%+v: got %+v, want %v logical", grades, plan, logical)
			}
			slowest = max(slowest, s.Time)
			if grades[i].Bundles == 0 {
				noBundles++
			}
			if grades[i].Phones == 0 {
				noPhones++
			}
		}
		if plan.Time != best || slowest != best {
			t.Fatalf("%+v: got %+v, want %v", grades, plan, best)
		}
	}
	if solved < 4000 || min(refused, noBundles, noPhones) < 400 {
		t.Errorf("too few cases of a kind: %d solved, %d refused, %d without bundles, %d without phones",
			solved, refused, noBundles, noPhones)
	}
}

func TestNoFixedSplitIsFaster(t *testing.T) {
	r, compared := rand.New(rand.NewPCG(3, 4)), 0
	for range 3000 {
		grades := randomGrades(r)
		for i := range grades {
			grades[i].Logical, grades[i].Devices = nil, 2+r.IntN(1<<(1+r.IntN(16)))
		}
		best, bestErr := alloc.Best(grades)
		for _, share := range []float64{0, 0.25, 0.5, 0.75, 1} {
			if fixed, err := alloc.Fixed(grades, share); err == nil {
				compared++
				if bestErr != nil || fixed.Time < best.Time {
					t.Fatalf("%+v: a share of %v takes %v, but the best is %v (%v)", grades, share, fixed.Time, best.Time, bestErr)
				}
			}
		}
	}
	if compared < 3000 {
		t.Errorf("only %d fixed splits were possible", compared)
	}
}

func TestABillionDevices(t *testing.T) {
	// All on servers would overflow a Duration.
	grade := alloc.Grade{Devices: 1e9, Bundles: 1, Phones: 1000, Times: alloc.Times{Logical: time.Hour, Phone: time.Second}}
	plan, err := alloc.Best([]alloc.Grade{grade})
	if want := (alloc.Split{Logical: 277, Phones: 1e9 - 277, Time: 1e6 * time.Second}); err != nil || plan.Splits[0] != want {
		t.Errorf("got %+v, %v; want %+v", plan, err, want)
	}
}

func TestWhyThereIsNoSplit(t *testing.T) {
	for want, g := range map[string]alloc.Grade{
		"it has no bundles, and it has no computing phones": {Devices: 5},
		"it has 7 of the 8 bundles":                         {Devices: 5, Bundles: 7, PerDevice: 8},
		"a round has only 5":                                {Devices: 5, Benchmark: 6, Bundles: 1},
		"2 devices are left for phones":                     {Devices: 5, Bundles: 1, Logical: new(3)},
		"3 devices are to be logical":                       {Devices: 5, Phones: 1, Logical: new(3)},
		"there are 4 to split":                              {Devices: 5, Benchmark: 1, Bundles: 1, Logical: new(5)},
		"negative":                                          {Devices: 5, Bundles: 1, Times: alloc.Times{Phone: -1}},
		"292 years":                                         {Devices: 1e9, Bundles: 1, Times: alloc.Times{Logical: time.Hour}},
	} {
		g.Name = "low"
		_, err := alloc.Best([]alloc.Grade{{Devices: 1, Bundles: 1}, g})
		fault, ok := errors.AsType[*alloc.GradeError](err)
		if !ok || fault.Index != 1 || !strings.Contains(err.Error(), "grade low: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
