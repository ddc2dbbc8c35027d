package dispatcher

import (
	"math"
	"slices"
	"sort"
)

// ranges is a set of message numbers, kept as ascending pairs [first, end). The last range never ends.
//
// The set of the log's live messages stays small in this form. Messages leave the log roughly in order, so it has about
// one range for each running round, and one for each slow delivery.
type ranges [][2]uint64

func allNumbers() ranges { return ranges{{0, math.MaxUint64}} }

// find returns the index of the first range that ends after n.
func (r ranges) find(n uint64) int {
	return sort.Search(len(r), func(i int) bool { return r[i][1] > n })
}

// next returns the lowest member that is at least n.
func (r ranges) next(n uint64) uint64 { return max(n, r[r.find(n)][0]) }

// count returns how many of the numbers in [from, to) are members.
func (r ranges) count(from, to uint64) (n uint64) {
	for _, span := range r[r.find(from):] {
		if max(span[0], from) >= to {
			break
		}
		n += min(span[1], to) - max(span[0], from)
	}
	return n
}

// remove takes out n, which must be a member.
func (r *ranges) remove(n uint64) {
	i := r.find(n)
	span := &(*r)[i]
	isFirst, isLast := span[0] == n, span[1] == n+1
	switch {
	case isFirst && isLast:
		*r = slices.Delete(*r, i, i+1)
	case isFirst:
		span[0]++
	case isLast:
		span[1]--
	default: // The range splits in two.
		after := [2]uint64{n + 1, span[1]}
		span[1] = n
		*r = slices.Insert(*r, i+1, after)
	}
}
