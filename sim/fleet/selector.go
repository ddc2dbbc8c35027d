package fleet

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/simdc/deviceflow/internal/agenda"
)

// A Selection is a device that has been selected.
type Selection struct {
	// Grade is an index of the fleet's grades, and Device is counted from that grade's first.
	Grade, Device int32
	// Ready is when the device will have fetched the model and computed its update, on the task's clock.
	Ready time.Duration
}

// A Schedule says whether a device is online at a time, and when that may next change, which is later, or [agenda.Never].
type Schedule func(id string, at time.Duration) (online bool, changes time.Duration)

// SelectorOptions set a [Selector].
type SelectorOptions struct {
	Grades []*Grade
	Seed   int64
	Order  Order
	// Profiles and Schedule may be nil. Without a Schedule, all devices are always online.
	Profiles *Profiles
	Schedule Schedule
}

// A Selector selects devices that are idle and online, each at most once in a round. Its choices depend on nothing but
// its options and its calls, whose times never go back. It is not safe for concurrent use.
type Selector struct {
	options SelectorOptions
	pool    *pool
	// starts has the pool's number of each grade's first device.
	starts []int
	// changes has the pool's numbers of the devices that will go online or offline.
	changes agenda.Agenda[int]
	// slots has, for each grade that limits how many devices compute at once, when each slot in use is free again.
	slots []agenda.Agenda[struct{}]
	// clickRates is indexed as a Selection is. It is filled when an order first needs it.
	clickRates [][]int32

	round  int
	random *rand.Rand
	// resting has the pool's numbers of the devices that have already ended a turn of this round.
	resting []int32
}

// Each use of the seed has its own stream.
const (
	forPlan = iota + 1
	forTurns
	forPace
)

func stream(seed int64, round, use int) *rand.PCG {
	return rand.NewPCG(uint64(seed), uint64(round)<<8|uint64(use))
}

// NewSelector returns a selector whose devices are all idle. Call [Selector.BeginRound] next.
func NewSelector(o SelectorOptions) *Selector {
	s := &Selector{options: o, slots: make([]agenda.Agenda[struct{}], len(o.Grades))}
	devices := 0
	for _, grade := range o.Grades {
		s.starts = append(s.starts, devices)
		devices += grade.Devices
	}
	s.pool = newPool(devices)
	for number := 0; o.Schedule != nil && number < devices; number++ {
		s.followSchedule(number, 0)
	}
	return s
}

// BeginRound begins a round, counted from 1.
func (s *Selector) BeginRound(round int) {
	s.round = round
	s.random = rand.New(stream(s.options.Seed, round, forPlan))
	for _, number := range s.resting {
		s.pool.setBusy(int(number), false)
	}
	s.resting = s.resting[:0]
}

// Release makes a device idle again that was selected in a round.
func (s *Selector) Release(device Selection, round int) {
	if round == s.round {
		s.resting = append(s.resting, int32(s.numberOf(device)))
	} else {
		s.pool.setBusy(s.numberOf(device), false)
	}
}

// NextChange returns when a device may next go online or offline, after the last selection, or [agenda.Never].
func (s *Selector) NextChange() time.Duration { return s.changes.Next() }

// HasIdle reports whether a device could be selected, if it is still online.
func (s *Selector) HasIdle() bool { return s.pool.free > 0 }

// Sampled returns how many of a grade's devices a share of them is. A share of zero stands for all.
func Sampled(share float64, devices int) int {
	return min(devices, max(1, int(math.Round(cmp.Or(share, 1)*float64(devices)))))
}

// Sample selects a share of each grade's devices, or all that it can if those are fewer. Each must fetch a model of
// modelBytes. The result is in the order in which the devices will be ready.
func (s *Selector) Sample(share float64, now time.Duration, modelBytes int64) (selections []Selection) {
	s.catchUp(now)
	for g, grade := range s.options.Grades {
		start := s.starts[g]
		left := s.pool.freeBefore(start+grade.Devices) - s.pool.freeBefore(start)
		needed := min(Sampled(share, grade.Devices), left)
		selections = slices.Grow(selections, needed)
		// Selection sampling: each device is taken with the chance that leaves exactly enough.
		for device := 0; needed > 0; device++ {
			if !s.pool.isFree(start + device) {
				continue
			}
			if needed == left || s.random.IntN(left) < needed {
				s.pool.setBusy(start+device, true)
				selections = append(selections, Selection{Grade: int32(g), Device: int32(device)})
				needed--
			}
			left--
		}
	}
	s.random.Shuffle(len(selections), func(i, j int) { selections[i], selections[j] = selections[j], selections[i] })
	s.arrange(selections, now, modelBytes)
	return selections
}

// Draw is like Sample, but selects n devices of the whole fleet, with the same chance for each.
func (s *Selector) Draw(n int, now time.Duration, modelBytes int64) []Selection {
	s.catchUp(now)
	selections := make([]Selection, min(n, s.pool.free))
	for i := range selections {
		number := s.pool.nthFree(s.random.IntN(s.pool.free))
		s.pool.setBusy(number, true)
		selections[i] = s.selectionOf(number)
	}
	s.arrange(selections, now, modelBytes)
	return selections
}

func (s *Selector) numberOf(device Selection) int { return s.starts[device.Grade] + int(device.Device) }

func (s *Selector) selectionOf(number int) Selection {
	grade := sort.SearchInts(s.starts, number+1) - 1
	return Selection{Grade: int32(grade), Device: int32(number - s.starts[grade])}
}

// catchUp takes account of the devices that have gone online or offline by now.
func (s *Selector) catchUp(now time.Duration) {
	for s.changes.Next() <= now {
		_, number := s.changes.Take()
		s.followSchedule(number, now)
	}
}

func (s *Selector) followSchedule(number int, now time.Duration) {
	online, changes := s.options.Schedule(s.selectionOf(number).ID(s.options.Grades), now)
	s.pool.setOffline(number, !online)
	if changes != agenda.Never {
		s.changes.Add(changes, number)
	}
}

// ID returns the [Grade.DeviceID] of the device, in the fleet that has these grades.
func (s Selection) ID(grades []*Grade) string {
	grade := grades[s.Grade]
	return grade.DeviceID(grade.First + int(s.Device))
}
