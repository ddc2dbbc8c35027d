package alloc

import (
	"cmp"
	"slices"
)

// Patience is how many tasks may overtake the first or the oldest request in a queue before room is kept for that request.
const Patience = 8

// A Request is a task that waits for resources.
type Request struct {
	// Resumed says that the task was interrupted. Such a task goes ahead of any priority.
	Resumed bool
	// Priority puts higher numbers first.
	Priority int
	// Arrival is lower for a request that came earlier. It identifies the request, so it must be unique.
	Arrival uint64
	Need    Amounts

	// overtaken counts the tasks that started while this request was the first or the oldest.
	overtaken int
	// claims is Need as a slice. With maps, scanning a long queue would be slow.
	claims []claim
}

// A claim is the amount of one resource that a request needs.
type claim struct {
	resource int // an index into Queue.resources
	amount   int64
}

// compareRequests gives the order of a queue.
func compareRequests(a, b *Request) int {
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
// That alone would let small tasks keep a large task out for ever. So two requests count how often they
// are overtaken: the first in that order, and the oldest. When a count reaches [Patience], that request goes
// next, and other requests get only the resources that it does not need. Every request becomes the oldest in time.
//
// The zero Queue is empty. It is not safe for concurrent use.
type Queue struct {
	// waiting is sorted by compareRequests.
	waiting []*Request
	// resources has every resource that a request has ever needed.
	resources []Resource
}

// Len is how many requests wait.
func (q *Queue) Len() int { return len(q.waiting) }

// Add puts r in the queue. If r is already there, only its need changes.
func (q *Queue) Add(r Request) {
	r.claims = nil
	for resource, amount := range r.Need {
		if !slices.Contains(q.resources, resource) {
			q.resources = append(q.resources, resource)
		}
		r.claims = append(r.claims, claim{slices.Index(q.resources, resource), amount})
	}
	if i, found := slices.BinarySearchFunc(q.waiting, &r, compareRequests); found {
		q.waiting[i].Need, q.waiting[i].claims = r.Need, r.claims
	} else {
		q.waiting = slices.Insert(q.waiting, i, &r)
	}
}

// fitsIn returns a function that reports whether a request fits in a.
func (q *Queue) fitsIn(a Amounts) func(*Request) bool {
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
	if i, found := slices.BinarySearchFunc(q.waiting, &r, compareRequests); found {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
}

// Place is r's place in the queue's order, from 1.
func (q *Queue) Place(r Request) int {
	i, _ := slices.BinarySearchFunc(q.waiting, &r, compareRequests)
	return i + 1
}

// Next returns the request that should start now, if there is one. It changes nothing.
func (q *Queue) Next(p *Pool) (Request, bool) {
	free := p.Free()
	for _, r := range q.protected(p) {
		// If r has been overtaken too often, it starts now, or else its need is kept free.
		if r.overtaken < Patience {
			continue
		}
		if free.Covers(r.Need) {
			return *r, true
		}
		free.Add(r.Need, -1)
		break
	}
	if i := slices.IndexFunc(q.waiting, q.fitsIn(free)); i >= 0 {
		return *q.waiting[i], true
	}
	return Request{}, false
}

// Started removes a request that has started, and updates the counts of the requests that it overtook.
func (q *Queue) Started(started Request, p *Pool) {
	for _, r := range q.protected(p) {
		if r.Arrival < started.Arrival || compareRequests(r, &started) < 0 {
			r.overtaken++
		}
	}
	q.Remove(started)
}

// protected returns the oldest request and the first in order, which may be the same. It ignores requests that
// exceed the pool's capacity, since keeping room for them would hold up the rest for nothing.
func (q *Queue) protected(p *Pool) []*Request {
	var oldest, first *Request
	possible := q.fitsIn(p.capacity)
	for _, r := range q.waiting {
		if oldest != nil && r.Arrival >= oldest.Arrival {
			continue
		}
		if !possible(r) {
			continue
		}
		oldest = r
		if first == nil {
			first = r
		}
	}
	if oldest == nil {
		return nil
	}
	return slices.Compact([]*Request{oldest, first})
}
