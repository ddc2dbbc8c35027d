package fleet

import (
	"cmp"
	"maps"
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

// arrange takes devices that have been selected now, in random order. It lets them begin in the fleet's order, and then
// sorts them by when they are ready.
func (s *Selector) arrange(selections []Selection, now time.Duration, modelBytes int64) {
	switch s.options.Order {
	case ByGrade:
		sortBy(selections, func(device Selection) int64 { return int64(device.Grade) })
	case HighClickRate:
		sortBy(selections, func(device Selection) int64 { return -s.clickRate(device) })
	case LowClickRate:
		sortBy(selections, s.clickRate)
	}
	for i, device := range selections {
		selections[i].Ready = s.readyAt(device, now, modelBytes)
	}
	sortBy(selections, func(device Selection) int64 { return int64(device.Ready) })
}

// sortBy is a stable counting sort, which suits many selections with few distinct keys.
func sortBy(selections []Selection, key func(Selection) int64) {
	if slices.IsSortedFunc(selections, func(a, b Selection) int { return cmp.Compare(key(a), key(b)) }) {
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
func (s *Selector) clickRate(device Selection) int64 {
	if s.clickRates == nil {
		s.measureClickRates()
	}
	return int64(s.clickRates[device.Grade][device.Device])
}

func (s *Selector) measureClickRates() {
	var rows operator.Rows
	for _, g := range s.options.Grades {
		rates := make([]int32, g.Devices)
		for device := range rates {
			g.Data.Rows(g.First+device, &rows)
			clicks := int64(0)
			for _, label := range rows.Labels {
				clicks += int64(label)
			}
			rates[device] = int32(1e9 * clicks / int64(rows.Len()))
		}
		s.clickRates = append(s.clickRates, rates)
	}
}
