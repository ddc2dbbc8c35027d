package results

import (
	"maps"
	"math"
	"slices"
	"time"
)

// maxBins bounds a timeline, which then makes its bins ten times as long. They are a second or less for over an hour.
const maxBins = 4000

// A timeline counts events by when they happened, in any order and in bounded memory. Times count from the tally's origin.
type timeline struct {
	// Bin i begins at i times binSize.
	bins    map[int64]*bin
	binSize time.Duration
	// from and to are the earliest and the latest time that the bins cover. They include the origin.
	from, to time.Duration

	// recent is the bin that was last asked for, which begins at recentStart. Most times of a fast test fall into it.
	recent      *bin
	recentStart time.Duration
}

// A bin is one stretch of a timeline.
type bin struct {
	events [eventKinds]events
	// latency is of the visits that were due in the bin.
	latency sketch
}

type eventKind int

const (
	// These go by when the visit was due.
	dueEvent     eventKind = iota
	plannedEvent           // due, and not dropped
	droppedEvent
	okEvent
	errorEvent
	// These go by when they happened.
	sentEvent
	requestEvent
	completedEvent // a visit has succeeded
	eventKinds
)

// events are so many of one kind, with the times of the first and the last.
type events struct {
	count       int
	first, last time.Duration
}

func (e *events) merge(other events) {
	switch {
	case e.count == 0:
		*e = other
	case other.count > 0:
		*e = events{count: e.count + other.count, first: min(e.first, other.first), last: max(e.last, other.last)}
	}
}

func (b *bin) add(kind eventKind, at time.Duration) {
	b.events[kind].merge(events{count: 1, first: at, last: at})
}

func (b *bin) count(kind eventKind) int { return b.events[kind].count }

func (b *bin) merge(other *bin) {
	for kind := range b.events {
		b.events[kind].merge(other.events[kind])
	}
	b.latency.merge(other.latency)
}

func newTimeline() *timeline { return &timeline{bins: map[int64]*bin{}, binSize: time.Millisecond} }

// bin returns the bin for a time, which it creates if need be. The result is good until the next call.
func (t *timeline) bin(at time.Duration) *bin {
	if t.recent != nil && t.recentStart <= at && at < t.recentStart+t.binSize {
		return t.recent
	}
	t.from, t.to = min(t.from, at), max(t.to, at)
	for (t.to-t.from)/t.binSize >= maxBins {
		t.widen()
	}
	i := floorDivide(at, t.binSize)
	b := t.bins[i]
	if b == nil {
		b = &bin{}
		t.bins[i] = b
	}
	t.recent, t.recentStart = b, time.Duration(i)*t.binSize
	return b
}

func (t *timeline) widen() {
	wider := map[int64]*bin{}
	for i, b := range t.bins {
		merged := floorDivide(i, 10)
		if other := wider[merged]; other != nil {
			b.merge(other)
		}
		wider[merged] = b
	}
	t.bins = wider
	t.binSize *= 10
}

// floorDivide rounds down, also for a negative dividend.
func floorDivide[T ~int64](a, b T) int64 {
	if a%b < 0 {
		return int64(a/b) - 1
	}
	return int64(a / b)
}

// total sums up the events of one kind.
func (t *timeline) total(kind eventKind) (all events) {
	for _, b := range t.bins {
		all.merge(b.events[kind])
	}
	return all
}

// group merges the bins into n stretches of one size, of which the first holds the time from. Bins outside them count
// for the nearest.
func (t *timeline) group(from, size time.Duration, n int) []bin {
	groups := make([]bin, n)
	first := floorDivide(from, t.binSize)
	for i, b := range t.bins {
		place := int(time.Duration(i-first) * t.binSize / size)
		groups[min(max(place, 0), n-1)].merge(b)
	}
	return groups
}

// blocks divides the latencies, in order of time, into at most n blocks with about as many in each.
func (t *timeline) blocks(n int) (blocks []block) {
	total := 0
	for _, b := range t.bins {
		total += b.latency.count()
	}
	before, place := 0, -1
	for _, i := range slices.Sorted(maps.Keys(t.bins)) {
		latency := t.bins[i].latency
		if len(latency) == 0 {
			continue
		}
		start := time.Duration(i) * t.binSize
		if before*n/total > place {
			place = before * n / total
			blocks = append(blocks, block{start: start})
		}
		blocks[len(blocks)-1].latency.merge(latency)
		before += latency.count()
	}
	return blocks
}

// A block has the latencies of the visits that were due from start until the next block.
type block struct {
	start   time.Duration
	latency sketch
}

// A counter tells how many events of one kind had happened by any time. Each event is spread over the time until the next,
// so a steady rate is level in a window of any length. Whole events would give windows two and three by turns.
type counter struct {
	// The count rises in a straight line from each point to the next.
	times  []time.Duration
	counts []float64
}

func (t *timeline) counter(kind eventKind) counter {
	var c counter
	var gap time.Duration // between the last two events
	before := 0
	for _, i := range slices.Sorted(maps.Keys(t.bins)) {
		e := t.bins[i].events[kind]
		switch {
		case e.count == 0:
			continue
		case e.count > 1:
			gap = (e.last - e.first) / time.Duration(e.count-1)
		case before > 0:
			gap = e.first - c.end()
		}
		c.times = append(c.times, e.first, e.last)
		c.counts = append(c.counts, float64(before), float64(before+e.count-1))
		before += e.count
	}
	if before > 1 {
		gap = min(gap, (c.end()-c.times[0])/time.Duration(before-1))
	}
	if before > 0 {
		c.times = append(c.times, c.end()+max(gap, 1))
		c.counts = append(c.counts, float64(before))
	}
	return c
}

// end returns the time by which all events have been counted.
func (c counter) end() time.Duration {
	if len(c.times) == 0 {
		return 0
	}
	return c.times[len(c.times)-1]
}

// before returns the count just before a time.
func (c counter) before(at time.Duration) float64 {
	i, _ := slices.BinarySearch(c.times, at)
	switch i {
	case 0:
		return 0
	case len(c.times):
		return c.counts[i-1]
	}
	share := float64(at-c.times[i-1]) / float64(c.times[i]-c.times[i-1])
	return c.counts[i-1] + share*(c.counts[i]-c.counts[i-1])
}

// perSecond returns the rate of events in a window.
func (c counter) perSecond(from, to time.Duration) float64 {
	if to <= from {
		return math.NaN()
	}
	return (c.before(to) - c.before(from)) / (to - from).Seconds()
}
