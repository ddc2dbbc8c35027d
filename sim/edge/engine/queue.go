package engine

import (
	"math/bits"
	"time"
)

// Kind tells a model what an event is.
type Kind uint8

type event struct {
	at   time.Duration
	id   int32
	kind Kind
}

const (
	digitBits = 6
	digits    = 1 << digitBits
	levels    = 63/digitBits + 1

	// maxKeptCapacity is the largest array that an emptied bucket keeps. Without a limit, every bucket
	// would in time hold room for all the events.
	maxKeptCapacity = 1 << 12
)

// A queue is a radix heap of events, which relies on time never going back.
//
// A time is read as a number in base 64. An event's level is the highest position in which its time
// differs from now, and its bucket in that level is its digit in that position. To pop, the queue sets now
// to the earliest time in the earliest bucket, and pushes that bucket's events again, which spreads them over
// lower levels. So an event is moved a few times and never sorted, and events of one instant keep their order.
type queue struct {
	now time.Duration
	// due has the events whose time is now. Those before the index next have been popped.
	due  []event
	next int

	// usedLevels has a bit for each level that has events, and usedDigits has a bit for each bucket that does.
	usedLevels uint16
	usedDigits [levels]uint64
	buckets    [levels][digits]bucket
}

type bucket struct {
	events   []event
	earliest time.Duration
}

func (q *queue) push(e event) {
	if e.at == q.now {
		q.due = append(q.due, e)
		return
	}
	level := uint(bits.Len64(uint64(e.at^q.now))-1) / digitBits
	digit := uint(e.at>>(level*digitBits)) % digits
	b := &q.buckets[level][digit]
	if len(b.events) == 0 {
		b.earliest = e.at
		q.usedLevels |= 1 << level
		q.usedDigits[level] |= 1 << digit
	}
	b.events = append(b.events, e)
	b.earliest = min(b.earliest, e.at)
}

// popBefore removes and returns the earliest event, if its time is before limit.
func (q *queue) popBefore(limit time.Duration) (event, bool) {
	if q.next < len(q.due) {
		if q.now >= limit {
			return event{}, false
		}
		q.next++
		return q.due[q.next-1], true
	}
	if q.usedLevels == 0 {
		return event{}, false
	}
	level := bits.TrailingZeros16(q.usedLevels)
	b := &q.buckets[level][bits.TrailingZeros64(q.usedDigits[level])]
	if b.earliest >= limit {
		return event{}, false
	}
	// The bucket is about to be emptied. x &= x-1 clears the lowest bit that is set.
	q.usedDigits[level] &= q.usedDigits[level] - 1
	if q.usedDigits[level] == 0 {
		q.usedLevels &= q.usedLevels - 1
	}
	events := b.events
	b.events = events[:0]
	q.now = b.earliest
	q.due = q.due[:0]
	q.next = 0
	if len(events) == 1 {
		return events[0], true
	}
	for _, e := range events {
		q.push(e)
	}
	if cap(events) > maxKeptCapacity {
		b.events = nil
	}
	q.next = 1
	return q.due[0], true
}
