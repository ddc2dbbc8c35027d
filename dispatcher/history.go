package dispatcher

import (
	"cmp"
	"slices"
	"time"
)

// history is the recent past from which [Core.Timeline] is made. It is kept only in memory.
type history struct {
	// seconds ascends, and has only the seconds in which something happened, so that an idle flow costs nothing.
	seconds []Second
	// endedRounds has the latest rounds that have ended.
	endedRounds []RoundReport
	// discarded takes the counts for any second that is too old to keep. Nothing reads it.
	discarded Second
}

// second returns the counts for the second that contains t. The pointer is good until the next call.
func (h *history) second(t time.Time) *Second {
	at := t.Unix()
	if len(h.seconds) > 0 {
		newest := &h.seconds[len(h.seconds)-1]
		if newest.At == at {
			return newest
		}
		if newest.At-at > timelineSeconds {
			return &h.discarded
		}
	}
	h.seconds = h.seconds[h.search(at-timelineSeconds):] // Forget the seconds that are now too old.
	i := h.search(at)
	if i == len(h.seconds) || h.seconds[i].At != at {
		h.seconds = slices.Insert(h.seconds, i, Second{At: at})
	}
	return &h.seconds[i]
}

// search returns where h.seconds has the first second that is not before the Unix time at.
func (h *history) search(at int64) int {
	i, _ := slices.BinarySearchFunc(h.seconds, at, func(s Second, at int64) int { return cmp.Compare(s.At, at) })
	return i
}

// countRelease counts a job that is dropped, or sent for the first time.
func (h *history) countRelease(job *Job, now time.Time) {
	h.second(sooner(job.Due, now)).Planned++
	s := h.second(now)
	s.Released++
	s.Lateness.add(now.Sub(job.Due))
}

// countOutcome counts a final fate, and the latency of any answer. A retry is no final fate.
func (h *history) countOutcome(o *Outcome, now time.Time) {
	s := h.second(now)
	switch o.Fate {
	case Delivered:
		s.Delivered++
	case Dropped:
		s.Dropped++
	case Failed:
		s.Failed++
	case Abandoned:
		s.Abandoned++
	}
	if o.Status != 0 {
		s.Latency.add(o.Latency)
	}
}

func (h *history) addEndedRound(r *round, now time.Time) {
	if len(h.endedRounds) >= timelineRounds {
		h.endedRounds = h.endedRounds[1:]
	}
	h.endedRounds = append(h.endedRounds, r.report(now))
}
