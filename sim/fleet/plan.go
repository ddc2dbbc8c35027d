package fleet

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/simdc/deviceflow/sim/operator"
)

// An Order says which devices answer first. A schedule's due times follow it.
type Order string

// The orders. Among equals, and by default, the order is random, and differs in each round.
const (
	Random        Order = "random"
	ByGrade       Order = "grade" // as the fleet lists them
	HighClickRate Order = "high_click_rate"
	LowClickRate  Order = "low_click_rate"
)

// Orders lists them all.
var Orders = []Order{Random, ByGrade, HighClickRate, LowClickRate}

// A Pace is how fast a grade's devices finish.
type Pace struct {
	Takes  time.Duration // one device
	AtOnce int           // zero for all
}

// finish returns when the device that begins as number i is done.
func (p Pace) finish(i int) time.Duration {
	if p.AtOnce == 0 {
		return p.Takes
	}
	return time.Duration(i/p.AtOnce+1) * p.Takes
}

// A place is a device's in the order of a round.
type place struct {
	grade, device int32 // the device is counted from the grade's first
	after         time.Duration
}

// Each use of the seed has its own stream.
const (
	forPlan = iota + 1
	forTurns
)

func stream(seed int64, round, use int) *rand.PCG {
	return rand.NewPCG(uint64(seed), uint64(round)<<8|uint64(use))
}

// Sampled returns how many of a grade's devices play in a round, at a [Fleet]'s Sample.
func Sampled(sample float64, devices int) int {
	return min(devices, max(1, int(math.Round(cmp.Or(sample, 1)*float64(devices)))))
}

// plan picks a round's devices and orders them. It depends on nothing but the fleet and the round.
func (f *Fleet) plan(round int) (places []place) {
	random := rand.New(stream(f.Seed, round, forPlan))
	for g, grade := range f.Grades {
		// Selection sampling: each device is taken with the chance that leaves exactly enough.
		needed := Sampled(f.Sample, grade.Devices)
		places = slices.Grow(places, needed)
		for device := 0; needed > 0; device++ {
			if left := grade.Devices - device; needed == left || random.IntN(left) < needed {
				places, needed = append(places, place{grade: int32(g), device: int32(device)}), needed-1
			}
		}
	}
	random.Shuffle(len(places), func(i, j int) { places[i], places[j] = places[j], places[i] })

	switch f.Order {
	case ByGrade:
		sortBy(places, func(p place) int64 { return int64(p.grade) })
	case HighClickRate:
		sortBy(places, func(p place) int64 { return -f.clickRate(p) })
	case LowClickRate:
		sortBy(places, f.clickRate)
	}
	begun := make([]int, len(f.Grades))
	for i, p := range places {
		places[i].after = f.Grades[p.grade].Pace.finish(begun[p.grade])
		begun[p.grade]++
	}
	sortBy(places, func(p place) int64 { return int64(p.after) })
	return places
}

// sortBy is a stable sort. Keys are few and places many, so it counts and does not compare.
func sortBy(places []place, key func(place) int64) {
	if slices.IsSortedFunc(places, func(a, b place) int { return cmp.Compare(key(a), key(b)) }) {
		return
	}
	var keys []int64
	next := map[int64]int{}
	for _, p := range places {
		if next[key(p)]++; len(next) > len(keys) {
			keys = append(keys, key(p))
		}
	}
	slices.Sort(keys)
	first := 0
	for _, k := range keys {
		next[k], first = first, first+next[k]
	}
	for _, p := range slices.Clone(places) {
		places[next[key(p)]] = p
		next[key(p)]++
	}
}

// clickRate returns the share of a device's rows that are positive, in billionths.
func (f *Fleet) clickRate(p place) int64 {
	if f.clickRates == nil {
		var rows operator.Rows
		for _, g := range f.Grades {
			rates := make([]int32, g.Devices)
			for device := range rates {
				g.Data.Rows(g.First+device, &rows)
				clicks := int64(0)
				for _, label := range rows.Labels {
					clicks += int64(label)
				}
				rates[device] = int32(1e9 * clicks / int64(rows.Len()))
			}
			f.clickRates = append(f.clickRates, rates)
		}
	}
	return int64(f.clickRates[p.grade][p.device])
}
