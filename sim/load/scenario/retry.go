package scenario

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/load/target"
)

const (
	defaultBackoff    = time.Second
	defaultFactor     = 2
	defaultMaxBackoff = time.Minute
)

type retrySpec struct {
	Attempts   int             `json:"attempts"`
	Backoff    *units.Duration `json:"backoff"`
	Factor     float64         `json:"factor"`
	MaxBackoff units.Duration  `json:"max_backoff"`
	Jitter     float64         `json:"jitter"`
	Statuses   []string        `json:"statuses"`
}

// A Retry says how a client repeats a step that has failed. The zero Retry never does.
type Retry struct{ policy *retryPolicy }

type retryPolicy struct {
	attempts            int
	backoff, maxBackoff time.Duration
	factor, jitter      float64
	// statuses, if not nil, are the only answers that are retried.
	statuses []string
}

func (s *retrySpec) compile() (none Retry, _ error) {
	if s == nil {
		return none, nil
	}
	p := &retryPolicy{attempts: s.Attempts, backoff: defaultBackoff, factor: cmp.Or(s.Factor, defaultFactor), jitter: s.Jitter}
	if s.Backoff != nil {
		p.backoff = time.Duration(*s.Backoff)
	}
	p.maxBackoff = cmp.Or(time.Duration(s.MaxBackoff), max(defaultMaxBackoff, p.backoff))
	switch {
	case p.attempts < 1:
		return none, strict.Errorf("attempts", "say how many there are in all, the first included")
	case p.backoff < 0:
		return none, strict.Errorf("backoff", "cannot be negative")
	case p.maxBackoff < p.backoff:
		return none, strict.Errorf("max_backoff", "cannot be less than the backoff of %v", p.backoff)
	case !(p.factor >= 1):
		return none, strict.Errorf("factor", "must be at least 1")
	case !(p.jitter >= 0 && p.jitter <= 1):
		return none, strict.Errorf("jitter", "must be from 0 to 1")
	}
	for _, status := range s.Statuses {
		status = strings.ToUpper(status)
		if number, _ := strconv.Atoi(status); (number < 100 || number > 999) && !target.IsStatus(status) {
			return none, strict.Errorf("statuses", "%.40q is not a status such as 503 or UNAVAILABLE", status)
		}
		p.statuses = append(p.statuses, status)
	}
	return Retry{p}, nil
}

// Pause reports whether a failed attempt, counted from 1, is followed by another, and after how long. bits are random.
// A service's Retry-After lengthens the pause, up to the longest backoff.
func (r Retry) Pause(attempt int, a *target.Answer, bits uint64) (_ time.Duration, again bool) {
	p := r.policy
	if p == nil || attempt >= p.attempts || p.statuses != nil && a.Err == nil && !slices.Contains(p.statuses, a.Status) {
		return 0, false
	}
	growth := min(math.Pow(p.factor, float64(attempt-1)), math.MaxInt64) // A backoff of zero times infinity would be no number.
	pause := min(float64(p.backoff)*growth, float64(p.maxBackoff)) * (1 - p.jitter*splitmix.Uniform(bits))
	return max(time.Duration(pause), min(a.RetryAfter, p.maxBackoff)), true
}
