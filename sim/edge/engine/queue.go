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

	// A bucket that has grown beyond this is not kept, or each would come to hold room for all events.
	bucketKept = 1 << 12
)

// A queue is a radix heap, which relies on time never going back. An event lies in the bucket for
// the highest digit in which its time differs from now. When its bucket is the earliest, that is
// spread over lower levels. So an event is moved a few times and never compared with its
// neighbours, and events of one instant keep their order.
type queue struct {
	now  time.Duration
	due  []event // at now
	next int     // in due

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
	b.events, b.earliest = append(b.events, e), min(b.earliest, e.at)
}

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
	if q.usedDigits[level] &= q.usedDigits[level] - 1; q.usedDigits[level] == 0 {
		q.usedLevels &= q.usedLevels - 1
	}
	events := b.events
	q.now, q.due, q.next, b.events = b.earliest, q.due[:0], 0, events[:0]
	if len(events) == 1 {
		return events[0], true
	}
	for _, e := range events {
		q.push(e)
	}
	if cap(events) > bucketKept {
		b.events = nil
	}
	q.next = 1
	return q.due[0], true
}
