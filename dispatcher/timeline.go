package dispatcher

import (
	"context"
	"slices"
	"time"
)

const (
	// timelineSeconds is how far a timeline looks back, and how far ahead.
	timelineSeconds = 300
	// timelineRounds is the most ended rounds that a timeline shows, and also the most running rounds.
	timelineRounds = 50
)

// A Timeline is a flow's recent past and its near future. The past is known only to the process that dispatches
// the flow, and does not outlast a restart.
type Timeline struct {
	Now time.Time `json:"now"`
	// Seconds has no gaps. It includes the present, and every second in which something happened or is planned.
	Seconds []Second `json:"seconds"`
	// Rounds has closed rounds, oldest first.
	Rounds []RoundReport `json:"rounds"`
}

// A Second counts the messages of one second. A second in the future has only At and Planned.
type Second struct {
	At       int64  `json:"at"` // Unix time
	Received uint32 `json:"received,omitempty"`
	// Planned counts the messages that were due in the second, or will be by the schedule of a closed round.
	Planned uint32 `json:"planned,omitempty"`
	// Released counts the messages that were dropped, or sent for the first time.
	Released uint32 `json:"released,omitempty"`
	// Shelved is how many messages were shelved or in flight at the end of the second.
	Shelved uint64 `json:"shelved,omitempty"`

	Delivered uint32 `json:"delivered,omitempty"`
	Dropped   uint32 `json:"dropped,omitempty"`
	Failed    uint32 `json:"failed,omitempty"`
	Abandoned uint32 `json:"abandoned,omitempty"`

	// Lateness sums up how late the released messages were.
	Lateness Spread `json:"lateness_ms,omitzero"`
	// Latency sums up how long the upstream's answers took.
	Latency Spread `json:"latency_ms,omitzero"`

	// resent counts the failed messages that an operator resent, and that so count as shelved again.
	resent uint32
}

// A Spread sums up durations, in milliseconds.
type Spread struct {
	Count uint32  `json:"count"`
	Mean  float32 `json:"mean"`
	Max   float32 `json:"max"`
}

func (s *Spread) add(d time.Duration) {
	ms := float32(max(d, 0)) / 1e6
	s.Count++
	s.Mean += (ms - s.Mean) / float32(s.Count)
	s.Max = max(s.Max, ms)
}

// A RoundReport counts the drops and first attempts of a closed round.
type RoundReport struct {
	Round    int       `json:"round"` // counted from 1
	Messages int       `json:"messages"`
	Closed   time.Time `json:"closed"`
	// Ended is zero while the round runs.
	Ended     time.Time `json:"ended,omitzero"`
	Delivered uint64    `json:"delivered"`
	Dropped   uint64    `json:"dropped"`
	Failed    uint64    `json:"failed"`
	Abandoned uint64    `json:"abandoned"`
	// Deferred counts the messages that left the round without a final fate, to wait in the index.
	Deferred uint64  `json:"deferred"`
	Lateness float64 `json:"max_lateness_ms"`
}

func (r *round) report(ended time.Time) RoundReport {
	return RoundReport{
		Round:     r.Index + 1,
		Messages:  r.Size,
		Closed:    r.Start,
		Ended:     ended,
		Delivered: r.Fates[Delivered],
		Dropped:   r.Fates[Dropped],
		Failed:    r.Fates[Failed],
		Abandoned: r.Fates[Abandoned],
		Deferred:  r.Fates[Retry] + r.Postponed,
		Lateness:  float64(r.MaxLateness) / 1e6,
	}
}

// Timeline describes the five minutes on each side of now.
func (c *Core) Timeline(ctx context.Context, now time.Time) (Timeline, error) {
	if err := c.readTail(ctx); err != nil {
		return Timeline{}, err
	}
	return c.timeline(now), nil
}

// timeline describes the five minutes on each side of now, from memory.
func (c *Core) timeline(now time.Time) Timeline {
	status := c.status(now)

	// seconds[i] is the second at the Unix time start+i.
	const present = timelineSeconds
	start := now.Unix() - present
	seconds := make([]Second, 2*timelineSeconds)
	h := &c.history
	for _, s := range h.seconds[h.search(start):h.search(now.Unix()+1)] {
		seconds[s.At-start] = s
	}

	rounds := append([]RoundReport{}, h.endedRounds...) // never nil, so that JSON shows a list
	for _, r := range c.state.Rounds[:min(len(c.state.Rounds), timelineRounds)] {
		if r.closed() {
			rounds = append(rounds, r.report(time.Time{}))
			c.forecast(r, seconds, start)
		}
	}
	slices.SortFunc(rounds, func(a, b RoundReport) int { return a.Round - b.Round })

	// The empty seconds at both ends are left out.
	first, last := present, present
	for i := range seconds {
		s := &seconds[i]
		inHistory := s.At != 0
		if inHistory || s.Planned > 0 {
			first = min(first, i)
			last = max(last, i)
		}
		s.At = start + int64(i)
	}
	fillShelved(seconds[first:present+1], status.Shelved+status.InFlight)
	return Timeline{Now: now, Seconds: seconds[first : last+1], Rounds: rounds}
}

// fillShelved sets Shelved in each second. It works backwards from shelvedNow, which is the count for the last second.
func fillShelved(seconds []Second, shelvedNow uint64) {
	shelved := int64(shelvedNow)
	for i := len(seconds) - 1; i >= 0; i-- {
		s := &seconds[i]
		s.Shelved = uint64(max(shelved, 0))
		departures := int64(s.Delivered) + int64(s.Dropped) + int64(s.Failed) + int64(s.Abandoned)
		arrivals := int64(s.Received) + int64(s.resent)
		shelved += departures - arrivals
	}
}

// forecast counts the messages that a round has yet to release as planned, if its schedule alone says when they will
// be sent. The first of seconds is at the Unix time start.
func (c *Core) forecast(r *round, seconds []Second, start int64) {
	if r.untimed || r.period.strategy.Delays() || !c.mayRelease(r) || c.flushed(r) {
		return
	}
	// Each turn takes all the messages of one second, or all that were due before start.
	position := r.position()
	for position < r.schedule.Len() {
		at := r.schedule.Due(position).Unix()
		if at-start >= int64(len(seconds)) {
			return
		}
		lastInstant := time.Unix(max(at+1, start), 0).Add(-1)
		end := max(r.schedule.DueBy(lastInstant), position+1)
		if at >= start {
			seconds[at-start].Planned += uint32(end - position)
		}
		position = end
	}
}
