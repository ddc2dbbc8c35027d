package dispatcher

import (
	"math"
	"slices"
	"sort"
)

// ranges is a set of message numbers, kept as ascending spans. It says which messages are still in the shelf's log.
//
// Every commit stores the set, so it must stay small. It does, because messages leave the log roughly in order:
// there is about one span for each running round, and one for each slow delivery.
//
// Numbers that no message has yet count as members, so the last span never ends. That is why an arrival adds nothing
// to the set, and why every number has a span that ends after it.
type ranges []span

// A span is the numbers from its first up to, but not including, its end. It is an array because it is stored as one.
type span [2]uint64

func (s span) first() uint64 { return s[0] }
func (s span) end() uint64   { return s[1] }

func allNumbers() ranges { return ranges{{0, math.MaxUint64}} }

// find returns the index of the first span that ends after n.
func (r ranges) find(n uint64) int {
	return sort.Search(len(r), func(i int) bool { return r[i].end() > n })
}

// next returns the lowest member that is at least n.
func (r ranges) next(n uint64) uint64 { return max(n, r[r.find(n)].first()) }

// count returns how many of the numbers in [from, to) are members.
func (r ranges) count(from, to uint64) (n uint64) {
	for _, s := range r[r.find(from):] {
		first := max(s.first(), from)
		if first >= to {
			break
		}
		n += min(s.end(), to) - first
	}
	return n
}

// remove takes out n, which must be a member.
func (r *ranges) remove(n uint64) {
	i := r.find(n)
	before := span{(*r)[i].first(), n}
	after := span{n + 1, (*r)[i].end()}
	switch {
	case before.empty() && after.empty():
		*r = slices.Delete(*r, i, i+1)
	case before.empty():
		(*r)[i] = after
	case after.empty():
		(*r)[i] = before
	default:
		(*r)[i] = before
		*r = slices.Insert(*r, i+1, after)
	}
}

func (s span) empty() bool { return s.first() >= s.end() }

// valid reports whether the spans ascend, none is empty, and the last never ends. The other methods rely on that.
func (r ranges) valid() bool {
	var previousEnd uint64
	for _, s := range r {
		if s.first() < previousEnd || s.empty() {
			return false
		}
		previousEnd = s.end()
	}
	return previousEnd == math.MaxUint64
}
