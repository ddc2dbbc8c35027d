package engine

import "time"

// Kind tells a model what an event is. There are at most sixteen.
type Kind uint8

const idBits = 28

type event struct {
	at     time.Duration
	serial uint32 // may wrap: only events of one instant are compared by it
	what   uint32 // kind and id
}

func (e event) kind() Kind { return Kind(e.what >> idBits) }
func (e event) id() int32  { return int32(e.what & (1<<idBits - 1)) }

func (e event) before(other event) bool {
	return e.at < other.at || e.at == other.at && int32(e.serial-other.serial) < 0
}

// A queue is a heap with four children to a parent, which fill one cache line.
type queue struct {
	events []event
	serial uint32
}

func (q *queue) push(at time.Duration, kind Kind, id int32) {
	q.serial++
	e := event{at, q.serial, uint32(kind)<<idBits | uint32(id)}
	q.events = append(q.events, e)
	h, i := q.events, len(q.events)-1
	for i > 0 && e.before(h[(i-1)/4]) {
		h[i], i = h[(i-1)/4], (i-1)/4
	}
	h[i] = e
}

func (q *queue) popBefore(limit time.Duration) (event, bool) {
	if len(q.events) == 0 || q.events[0].at >= limit {
		return event{}, false
	}
	first, last := q.events[0], q.events[len(q.events)-1]
	h := q.events[:len(q.events)-1]
	i := 0
	for child := 1; child < len(h); child = 4*i + 1 {
		least := child
		for c := child + 1; c < min(child+4, len(h)); c++ {
			if h[c].before(h[least]) {
				least = c
			}
		}
		if !h[least].before(last) {
			break
		}
		h[i], i = h[least], least
	}
	q.events[i] = last
	q.events = h
	return first, true
}
