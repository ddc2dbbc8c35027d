package dispatcher

import "time"

// paceSlack is how much oversleeping a pacer makes up for. It is also the burst after a rest.
const paceSlack = 5 * time.Millisecond

// A pacer spaces events evenly. It counts from when each event was allowed and not from when it
// happened, so a timer that fires late costs no throughput, even at rates too low for a token
// bucket to hold a second token. The zero pacer allows everything.
type pacer struct {
	gap  time.Duration
	next time.Time
}

func (p *pacer) setRate(perSecond float64) {
	gap := time.Duration(0)
	if perSecond > 0 {
		gap = time.Duration(float64(time.Second) / perSecond)
	}
	if !p.next.IsZero() {
		p.next = p.next.Add(gap - p.gap)
	}
	p.gap = gap
}

func (p *pacer) allows(now time.Time) bool { return !p.next.After(now) }

func (p *pacer) take(now time.Time) {
	if p.gap > 0 {
		p.next = later(p.next, now.Add(-paceSlack)).Add(p.gap)
	}
}

// refund gives back what was taken for an event that did not happen after all.
func (p *pacer) refund() { p.next = p.next.Add(-p.gap) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// sooner returns the earlier of two times, where the zero time means never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
