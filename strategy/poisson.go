package strategy

import (
	"math/rand/v2"
	"sync"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/simdc/deviceflow/internal/splitmix"
)

// orderStatistics gives the i-th smallest of n uniform draws without making the others. Such draws are the
// times of a Poisson process whose count is known. The middle draw of any run follows a beta distribution
// between the run's ends, so repeated halving reaches any draw, and always gives it the same value.
type orderStatistics struct {
	seed uint64

	mu     sync.Mutex
	window int
	// path has the brackets that led to the last draw that was asked for. The next draw shares nearly all of them.
	path   []bracket
	source rand.PCG
}

// A bracket is two draws that are known, and their ranks.
type bracket struct {
	first, last int
	lo, hi      float64
}

func (b bracket) holds(rank int) bool { return b.first < rank && rank <= b.last }

// nth returns draw i, counted from 0, of the n sorted draws of a window.
func (s *orderStatistics) nth(window, i, n int) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.path) == 0 || s.window != window {
		s.window = window
		s.path = append(s.path[:0], bracket{first: -1, last: n, hi: 1})
	}
	for !s.path[len(s.path)-1].holds(i) {
		s.path = s.path[:len(s.path)-1]
	}
	for {
		b := s.path[len(s.path)-1]
		if b.last == i {
			return b.hi
		}
		middle := b.first + (b.last-b.first)/2
		s.source.Seed(splitmix.At(s.seed, uint64(window)), splitmix.At(s.seed, uint64(middle)))
		beta := distuv.Beta{Alpha: float64(middle - b.first), Beta: float64(b.last - middle), Src: &s.source}
		x := min(b.lo+(b.hi-b.lo)*beta.Rand(), b.hi)
		if i <= middle {
			b.last, b.hi = middle, x
		} else {
			b.first, b.lo = middle, x
		}
		s.path = append(s.path, b)
	}
}
