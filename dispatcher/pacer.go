package dispatcher

import "time"

// paceSlack is how much lateness a pacer makes up for. So after a rest, it allows this much time's events at once.
const paceSlack = 5 * time.Millisecond

// A pacer caps the rate of events by spacing them evenly. The zero pacer allows everything.
//
// It counts each gap from when the last event was allowed, and not from when that event happened. So a timer that
// fires late costs no throughput. A token bucket that holds only one token would lose that time at every event.
type pacer struct {
	// gap is the time between events. Zero means no cap.
	gap time.Duration
	// next is when the next event is allowed.
	next time.Time
}

// setRate changes the cap, which also applies to the wait that is under way. A rate of zero lifts the cap.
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

// take counts an event that happens at now.
func (p *pacer) take(now time.Time) {
	if p.gap > 0 {
		p.next = later(p.next, now.Add(-paceSlack)).Add(p.gap)
	}
}

// refund undoes take, for an event that did not happen after all.
func (p *pacer) refund() { p.next = p.next.Add(-p.gap) }
