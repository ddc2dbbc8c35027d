package fleet

import (
	"cmp"
	"maps"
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

// Orders lists every Order.
var Orders = []Order{Random, ByGrade, HighClickRate, LowClickRate}

// A Pace is how fast a grade's devices finish.
type Pace struct {
	// Takes is the time for one device.
	Takes time.Duration
	// AtOnce is how many devices work at the same time, or zero for all.
	AtOnce int
}

// finish returns when the device that begins as number i is done.
func (p Pace) finish(i int) time.Duration {
	if p.AtOnce == 0 {
		return p.Takes
	}
	return time.Duration(i/p.AtOnce+1) * p.Takes
}

// A selection is one device that plays in a round.
type selection struct {
	// device is counted from the first of its grade.
	grade, device int32
	// after is when the device finishes, by its grade's Pace.
	after time.Duration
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
func (f *Fleet) plan(round int) (selections []selection) {
	random := rand.New(stream(f.Seed, round, forPlan))
	for g, grade := range f.Grades {
		// Selection sampling: each device is taken with the chance that leaves exactly enough.
		needed := Sampled(f.Sample, grade.Devices)
		selections = slices.Grow(selections, needed)
		for device := 0; needed > 0; device++ {
			if left := grade.Devices - device; needed == left || random.IntN(left) < needed {
				selections = append(selections, selection{grade: int32(g), device: int32(device)})
				needed--
			}
		}
	}
	random.Shuffle(len(selections), func(i, j int) { selections[i], selections[j] = selections[j], selections[i] })

	switch f.Order {
	case ByGrade:
		sortBy(selections, func(s selection) int64 { return int64(s.grade) })
	case HighClickRate:
		sortBy(selections, func(s selection) int64 { return -f.clickRate(s) })
	case LowClickRate:
		sortBy(selections, f.clickRate)
	}
	begun := make([]int, len(f.Grades))
	for i, s := range selections {
		selections[i].after = f.Grades[s.grade].Pace.finish(begun[s.grade])
		begun[s.grade]++
	}
	sortBy(selections, func(s selection) int64 { return int64(s.after) })
	return selections
}

// sortBy is a stable counting sort, which suits many selections with few distinct keys.
func sortBy(selections []selection, key func(selection) int64) {
	if slices.IsSortedFunc(selections, func(a, b selection) int { return cmp.Compare(key(a), key(b)) }) {
		return
	}
	counts := map[int64]int{}
	for _, s := range selections {
		counts[key(s)]++
	}
	next := make(map[int64]int, len(counts)) // the index for the next selection with each key
	first := 0
	for _, k := range slices.Sorted(maps.Keys(counts)) {
		next[k] = first
		first += counts[k]
	}
	for _, s := range slices.Clone(selections) {
		selections[next[key(s)]] = s
		next[key(s)]++
	}
}

// clickRate returns the share of a device's rows that are positive, in billionths.
func (f *Fleet) clickRate(s selection) int64 {
	if f.clickRates == nil {
		f.measureClickRates()
	}
	return int64(f.clickRates[s.grade][s.device])
}

func (f *Fleet) measureClickRates() {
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
