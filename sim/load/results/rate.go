package results

import (
	"time"

	"github.com/simdc/deviceflow/internal/units"
)

const (
	// onTime is how late the last visit may begin without lowering the rate, unless the plan allows less.
	// So a plan of 20 a second that was met has a rate of 20, and not of 19.99.
	onTime = 100 * time.Millisecond
	// A backlog at the end counts against the rate of successes if it is over this share of the test.
	negligibleBacklog = 0.02
	// rateDigits is few enough to hide that times are rounded to the nanosecond.
	rateDigits = 6
)

func (s *Summary) setRates() {
	t := s.tally
	if s.tests.flatOut() {
		// When sending stops, every connection still has a request in the service's queue. Their time counts as they do.
		// So does the time in which the service was asked and gave no answer, or one that died early would keep its rate.
		end := max(t.lastAnswer, t.visits.timeline.total(requestEvent).last, s.planEnd())
		busy := end - t.first - s.tests.pauses()
		s.Rate, s.OKRate = perSecond(s.answered(), busy), perSecond(s.OK, busy)
		return
	}

	timeline := t.visits.timeline
	due, sent, completed := timeline.total(dueEvent), timeline.total(sentEvent), timeline.total(completedEvent)
	planned := s.plannedSpan(due)
	if planned == 0 { // All were due at once.
		s.Rate, s.OKRate = perSecond(s.Sent-1, sent.last-due.first), perSecond(s.OK, completed.last-due.first)
		return
	}
	// through returns the plan's span, lengthened if it ended later than it should have.
	through := func(last, tolerance time.Duration) time.Duration {
		late := last - due.last
		if late <= tolerance {
			return planned
		}
		idle := max(s.planEnd()-due.last-due.meanGap(), 0)
		return planned + max(late-idle, 0)
	}
	sending := through(sent.last, min(s.tests.maxLateness(), onTime))
	// The least latency is no backlog, since the last visit takes that long even in an idle service.
	answering := max(through(completed.last-t.visits.latency.at(0), time.Duration(negligibleBacklog*float64(planned))), sending)
	s.PlannedRate, s.Rate, s.OKRate = perSecond(s.Sent, planned), perSecond(s.Sent, sending), perSecond(s.OK, answering)

	if s.sentFlatOut() {
		s.Rate = perSecond(s.Sent, answering)
	}
}

// sentFlatOut reports whether visits began whenever a connection was free. Results in format 1 record no plan, and show it only
// in that each request was due exactly when it was sent.
func (s *Summary) sentFlatOut() bool {
	return s.tests.flatOut() || len(s.tests.plans) == 0 && s.tally.lateness.at(100) == 0
}

// answered counts the visits that ended with an answer, good or bad.
func (s *Summary) answered() int { return s.OK + s.tally.refused }

// plannedSpan returns the time over which the visits were meant to begin.
func (s *Summary) plannedSpan(due events) time.Duration {
	// Each visit stands for the time until the next, the last one too. That is exact for a steady rate, even if the plan's
	// length is no whole number of gaps. A greater difference comes from idle stages, from delays or from pauses between tests.
	spaced := due.last - due.first + due.meanGap()
	if length := s.tests.length(); length > 0 && (length-spaced).Abs() >= due.meanGap() {
		return length
	}
	return spaced
}

func (e events) meanGap() time.Duration { return (e.last - e.first) / time.Duration(max(e.count-1, 1)) }

// perSecond returns zero if there is no time to divide by.
func perSecond(count int, over time.Duration) float64 {
	if over <= 0 || count <= 0 {
		return 0
	}
	return units.Significant(float64(count)/over.Seconds(), rateDigits)
}
