package results

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A sketch counts durations to within 1%. Unlike a histogram it stores only the buckets in use, so a timeline can have
// thousands. Its buckets are in order, and its zero value is empty.
type sketch []bucket

type bucket struct {
	// key is the start of a duration in microseconds as a float64: its exponent, and six bits of its fraction.
	key   uint64
	count int
}

const keyShift = 52 - 6

func (s *sketch) add(d time.Duration) {
	s.addBucket(bucket{key: math.Float64bits(float64(max(d, 0).Microseconds())) >> keyShift, count: 1})
}

func (s *sketch) addBucket(b bucket) {
	i, found := slices.BinarySearchFunc(*s, b.key, func(b bucket, key uint64) int { return cmp.Compare(b.key, key) })
	if found {
		(*s)[i].count += b.count
	} else {
		*s = slices.Insert(*s, i, b)
	}
}

func (s *sketch) merge(other sketch) {
	for _, b := range other {
		s.addBucket(b)
	}
}

func (s sketch) count() (n int) {
	for _, b := range s {
		n += b.count
	}
	return n
}

// millisAt returns a percentile, such as 99, in milliseconds. It returns NaN if the sketch is empty.
func (s sketch) millisAt(percent float64) float64 {
	rank := int(math.Ceil(percent / 100 * float64(s.count())))
	for _, b := range s {
		if rank -= b.count; rank <= 0 {
			middle := math.Float64frombits(b.key<<keyShift | 1<<(keyShift-1))
			return math.Round(middle) / 1000
		}
	}
	return math.NaN()
}
