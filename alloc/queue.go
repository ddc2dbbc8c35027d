package alloc

import (
	"cmp"
	"slices"
)

// Patience is how many tasks may start ahead of the first or the oldest in a queue before room is kept for it.
const Patience = 8

// A Request is a task that waits for resources.
type Request struct {
	Resumed  bool   // it has run before and was interrupted, so it goes ahead of any priority
	Priority int    // higher goes first
	Arrival  uint64 // lower came earlier; it names the request, so no two share one
	Need     Amounts

	passed int
	claims []claim
}

// A claim is one amount of a need. Its resource is an index, since a long queue would spend its time in maps.
type claim struct {
	resource int
	amount   int64
}

func inOrder(a, b *Request) int {
	switch {
	case a.Resumed && !b.Resumed:
		return -1
	case b.Resumed && !a.Resumed:
		return 1
	}
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Arrival, b.Arrival))
}

// A Queue is the scheduling rule: start the request with the highest priority among those that fit,
// and the earliest of equals. Resumed requests come before all others.
//
// That alone would let small tasks keep a large one out for ever. So two requests count how often they
// are passed: the first in that order, and the oldest. Once one runs out of [Patience] it goes next, and
// the others get only what it does not need. Every request becomes the oldest in time.
//
// The zero Queue is empty. It is not safe for concurrent use.
type Queue struct {
	waiting   []*Request
	resources []Resource // all that have ever been needed
}

// Len is how many requests wait.
func (q *Queue) Len() int { return len(q.waiting) }

// Add makes r wait. If it already does, only its need changes.
func (q *Queue) Add(r Request) {
	r.claims = nil
	for resource, amount := range r.Need {
		if !slices.Contains(q.resources, resource) {
			q.resources = append(q.resources, resource)
		}
		r.claims = append(r.claims, claim{slices.Index(q.resources, resource), amount})
	}
	if i, found := slices.BinarySearchFunc(q.waiting, &r, inOrder); found {
		q.waiting[i].Need, q.waiting[i].claims = r.Need, r.claims
	} else {
		q.waiting = slices.Insert(q.waiting, i, &r)
	}
}

// within returns a test of whether a request fits in a.
func (q *Queue) within(a Amounts) func(*Request) bool {
	room := make([]int64, len(q.resources))
	for i, resource := range q.resources {
		room[i] = max(a[resource], 0)
	}
	return func(r *Request) bool {
		return !slices.ContainsFunc(r.claims, func(c claim) bool { return c.amount > room[c.resource] })
	}
}

// Remove takes r out, if it waits.
func (q *Queue) Remove(r Request) {
	if i, found := slices.BinarySearchFunc(q.waiting, &r, inOrder); found {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
}

// Place is r's place in the queue's order, from 1.
func (q *Queue) Place(r Request) int {
	i, _ := slices.BinarySearchFunc(q.waiting, &r, inOrder)
	return i + 1
}

// Next returns the request that should start now, if there is one. It changes nothing.
func (q *Queue) Next(p *Pool) (Request, bool) {
	free := p.Free()
	for _, r := range q.watched(p) {
		if r.passed < Patience {
			continue
		}
		if free.Covers(r.Need) {
			return *r, true
		}
		free.Add(r.Need, -1)
		break
	}
	if i := slices.IndexFunc(q.waiting, q.within(free)); i >= 0 {
		return *q.waiting[i], true
	}
	return Request{}, false
}

// Started takes out a request that has started, and counts that against those which it passed.
func (q *Queue) Started(started Request, p *Pool) {
	for _, r := range q.watched(p) {
		if r.Arrival < started.Arrival || inOrder(r, &started) < 0 {
			r.passed++
		}
	}
	q.Remove(started)
}

// watched returns the oldest request and the first. It leaves out those that the pool has shrunk too
// far for, since keeping room for one would hold up the rest for nothing.
func (q *Queue) watched(p *Pool) []*Request {
	var oldest, first *Request
	possible := q.within(p.capacity)
	for _, r := range q.waiting {
		if (oldest == nil || r.Arrival < oldest.Arrival) && possible(r) {
			oldest, first = r, cmp.Or(first, r)
		}
	}
	if oldest == nil {
		return nil
	}
	return slices.Compact([]*Request{oldest, first})
}
