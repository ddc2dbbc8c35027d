package dispatcher

import (
	"cmp"
	"context"
	"slices"
	"time"
)

const (
	// timelineReach is how far a timeline looks back, and ahead, in seconds.
	timelineReach = 300
	// keptRounds is how many rounds a timeline has of those that have ended, and of those that run.
	keptRounds = 50
)

// A Timeline is a flow's recent past and its near future. It is kept in memory, by whoever dispatches the flow.
type Timeline struct {
	Now     time.Time     `json:"now"`
	Seconds []Second      `json:"seconds"` // with no gap, from the first in which anything happened
	Rounds  []RoundReport `json:"rounds"`  // ascending
}

// A Second is what happened in one second. One that is yet to come has only Planned.
type Second struct {
	At       int64  `json:"at"` // Unix time
	Received uint32 `json:"received,omitempty"`
	Planned  uint32 `json:"planned,omitempty"`  // messages that were due, or will be by the schedule of a closed round
	Released uint32 `json:"released,omitempty"` // sent for the first time, or dropped
	Shelved  uint64 `json:"shelved,omitempty"`  // at its end, those in flight included

	Delivered uint32 `json:"delivered,omitempty"`
	Dropped   uint32 `json:"dropped,omitempty"`
	Failed    uint32 `json:"failed,omitempty"`
	Abandoned uint32 `json:"abandoned,omitempty"`

	Lateness Spread `json:"lateness_ms,omitzero"` // of those released
	Latency  Spread `json:"latency_ms,omitzero"`  // of the upstream's answers

	resent uint32 // failed messages that went back on the shelf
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
	s.Mean, s.Max = s.Mean+(ms-s.Mean)/float32(s.Count), max(s.Max, ms)
}

// A RoundReport counts the first attempts of a closed round.
type RoundReport struct {
	Round     int       `json:"round"` // counted from 1
	Messages  int       `json:"messages"`
	Closed    time.Time `json:"closed"`
	Ended     time.Time `json:"ended,omitzero"` // zero while it runs
	Delivered uint64    `json:"delivered"`
	Dropped   uint64    `json:"dropped"`
	Failed    uint64    `json:"failed"`
	Abandoned uint64    `json:"abandoned"`
	Deferred  uint64    `json:"deferred"` // left to a retry or a delay
	Lateness  float64   `json:"max_lateness_ms"`
}

func (r *round) report(ended time.Time) RoundReport {
	return RoundReport{
		Round: r.Index + 1, Messages: r.Size, Closed: r.Start, Ended: ended,
		Delivered: r.Fates[Delivered], Dropped: r.Fates[Dropped], Failed: r.Fates[Failed], Abandoned: r.Fates[Abandoned],
		Deferred: r.Fates[Retry] + r.Delayed, Lateness: float64(r.Latest) / 1e6,
	}
}

// history has only the seconds in which something happened, so that an idle flow costs nothing.
type history struct {
	seconds []Second // ascending
	rounds  []RoundReport
	scrap   Second // takes what is too old to keep
}

func (h *history) at(t time.Time) *Second {
	at, n := t.Unix(), len(h.seconds)
	switch {
	case n > 0 && h.seconds[n-1].At == at:
		return &h.seconds[n-1]
	case n > 0 && h.seconds[n-1].At-at > timelineReach:
		return &h.scrap
	}
	h.seconds = h.seconds[h.find(at-timelineReach):]
	i := h.find(at)
	if i == len(h.seconds) || h.seconds[i].At != at {
		h.seconds = slices.Insert(h.seconds, i, Second{At: at})
	}
	return &h.seconds[i]
}

func (h *history) find(at int64) int {
	i, _ := slices.BinarySearchFunc(h.seconds, at, func(s Second, at int64) int { return cmp.Compare(s.At, at) })
	return i
}

func (h *history) released(job *Job, now time.Time) {
	h.at(sooner(job.Due, now)).Planned++
	s := h.at(now)
	s.Released++
	s.Lateness.add(now.Sub(job.Due))
}

func (h *history) settled(o *Outcome, now time.Time) {
	s := h.at(now)
	if o.Fate != Retry {
		*[...]*uint32{Delivered: &s.Delivered, Dropped: &s.Dropped, Failed: &s.Failed, Abandoned: &s.Abandoned}[o.Fate]++
	}
	if o.Status != 0 {
		s.Latency.add(o.Latency)
	}
}

func (h *history) ended(r *round, now time.Time) {
	h.rounds = append(h.rounds[max(len(h.rounds)+1-keptRounds, 0):], r.report(now))
}

// Timeline describes the five minutes on each side of now.
func (c *Core) Timeline(ctx context.Context, now time.Time) (Timeline, error) {
	status, err := c.Status(ctx, now)
	if err != nil {
		return Timeline{}, err
	}
	first, present := now.Unix()-timelineReach, int64(timelineReach)
	t := Timeline{Now: now, Seconds: make([]Second, 2*timelineReach), Rounds: append([]RoundReport{}, c.history.rounds...)}
	for _, s := range c.history.seconds[c.history.find(first):c.history.find(now.Unix()+1)] {
		t.Seconds[s.At-first] = s
	}
	for _, r := range c.state.Rounds[:min(len(c.state.Rounds), keptRounds)] {
		if r.Size > 0 {
			t.Rounds = append(t.Rounds, r.report(time.Time{}))
			c.forecast(r, t.Seconds, first)
		}
	}
	slices.SortFunc(t.Rounds, func(a, b RoundReport) int { return a.Round - b.Round })

	from, to := present, present+1
	for i := range t.Seconds {
		if t.Seconds[i].At != 0 || t.Seconds[i].Planned > 0 {
			from, to = min(from, int64(i)), max(to, int64(i)+1)
		}
		t.Seconds[i].At = first + int64(i)
	}
	depth := int64(status.Shelved + status.InFlight)
	for i := present; i >= from; i-- {
		s := &t.Seconds[i]
		s.Shelved = uint64(max(depth, 0))
		depth += int64(s.Delivered) + int64(s.Dropped) + int64(s.Failed) + int64(s.Abandoned) - int64(s.Received) - int64(s.resent)
	}
	t.Seconds = t.Seconds[from:to]
	return t, nil
}

// forecast adds what a round has yet to release, where its schedule alone says when that is.
func (c *Core) forecast(r *round, seconds []Second, first int64) {
	if r.batched || r.rule.strategy.Delays() || !c.running(r) || c.flushed(r) {
		return
	}
	for next := r.position(); next < r.schedule.Len(); {
		at := r.schedule.Due(next).Unix()
		if at-first >= int64(len(seconds)) {
			return
		}
		upTo := max(r.schedule.DueBy(time.Unix(max(at+1, first), -1)), next+1)
		if at >= first {
			seconds[at-first].Planned += uint32(upTo - next)
		}
		next = upTo
	}
}
