package strategy

import (
	"math/rand/v2"
	"sync"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/simdc/deviceflow/internal/splitmix"
)

// A scatter gives the i-th smallest of n uniform draws without making the others. That is a Poisson
// process, given its count. The middle one of any run follows a beta distribution between the run's
// ends, so halving reaches any of them, and always the same way.
type scatter struct {
	seed uint64

	mu     sync.Mutex
	window int
	path   []bracket // to the last that was asked for, whose neighbours share nearly all of it
	source rand.PCG
}

// A bracket is two draws that are known, and their ranks.
type bracket struct {
	first, last int
	lo, hi      float64
}

func (s *scatter) nth(window, i, n int) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.path) == 0 || s.window != window {
		s.window, s.path = window, append(s.path[:0], bracket{first: -1, last: n, hi: 1})
	}
	for b := s.path[len(s.path)-1]; i <= b.first || i > b.last; b = s.path[len(s.path)-1] {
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
		if x := min(b.lo+(b.hi-b.lo)*beta.Rand(), b.hi); i <= middle {
			b.last, b.hi = middle, x
		} else {
			b.first, b.lo = middle, x
		}
		s.path = append(s.path, b)
	}
}
