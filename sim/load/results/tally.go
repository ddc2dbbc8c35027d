package results

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
)

// maxKinds bounds the steps, the statuses and the kinds of error that a tally tells apart. Further ones count as "other".
const maxKinds = 100

// A tally sums up entries in any order, in bounded memory.
type tally struct {
	// Times count from origin.
	origin time.Time
	// first and last are the earliest and the latest time in any entry, or the origin.
	first, last time.Duration
	// lastAnswer is when the last visit ended that had an answer.
	lastAnswer time.Duration

	// visits counts whole visits, and all their requests' answers.
	visits outcomes
	// steps count the requests of each named step. stepNames are in the order in which they were first seen.
	steps     map[string]*outcomes
	stepNames []string

	// settled counts the visits that have met their fate, whether or not they were sent.
	settled, requests int
	// refused counts the visits that failed with an answer.
	refused int
	fates   map[string]int
	// waitedSeconds is the time that the settled visits spent in the scenario's waits.
	waitedSeconds float64
	// service is of each request, and lateness of each visit's first.
	service, lateness histogram
}

// outcomes count how the visits of a test ended, or the requests of one step.
type outcomes struct {
	sent, ok, errors, timeouts, retries int
	// latency is of successes and time-outs. Other errors tend to be fast, and would flatter it.
	latency, errorLatency histogram
	timeline              *timeline

	// successes count the requests that were OK, and failures the errors. The zero status has those without an answer.
	successes, failures map[status]int
	kinds               map[string]*ErrorKind
}

func newOutcomes() *outcomes {
	return &outcomes{timeline: newTimeline(), successes: map[status]int{}, failures: map[status]int{}, kinds: map[string]*ErrorKind{}}
}

func newTally(origin time.Time) *tally {
	return &tally{origin: origin, visits: *newOutcomes(), steps: map[string]*outcomes{}, fates: map[string]int{}}
}

// add counts one entry. Its times must lie from firstYear to lastYear, or the sums would overflow.
func (t *tally) add(e *journal.Entry) {
	due, sent, done := e.Due.Sub(t.origin), e.Sent.Sub(t.origin), e.Done.Sub(t.origin)
	t.first = min(t.first, due, sent)
	t.last = max(t.last, due, sent, done)
	if e.BeginsVisit() {
		t.beginVisit(e, due, sent)
	}
	if e.EndsVisit() {
		t.settled++
		t.waitedSeconds += e.Waited.Seconds()
		t.fates[visitFate(e)]++
	}
	if e.Attempts == 0 {
		return
	}

	a := answerOf(e)
	t.requests++
	t.visits.timeline.bin(sent).add(requestEvent, sent)
	t.visits.addAnswer(e, &a)
	if a.ok || a.kind == timeoutKind {
		t.service.add(done - sent)
	}
	if e.Step != "" {
		step := t.step(e.Step)
		step.sent++
		step.addAnswer(e, &a)
		step.addOutcome(&a, due, done)
	}
	if e.EndsVisit() {
		if !e.BeginsVisit() {
			due = e.Received.Sub(t.origin)
		}
		a.ok = a.ok && e.Part != journal.LastAfterFailure
		t.endVisit(&a, due, done-e.Waited)
		if a.ok || a.status != (status{}) {
			t.lastAnswer = max(t.lastAnswer, done)
		}
	}
}

// visitFate returns the fate of the visit that an entry ends.
func visitFate(e *journal.Entry) string {
	if e.Part == journal.LastAfterFailure && e.Fate == dispatcher.Delivered.String() {
		return dispatcher.Failed.String()
	}
	return knownFate(e.Fate)
}

func (t *tally) beginVisit(e *journal.Entry, due, sent time.Duration) {
	b := t.visits.timeline.bin(due)
	b.add(dueEvent, due)
	if e.Fate == dispatcher.Dropped.String() {
		b.add(droppedEvent, due)
	} else {
		b.add(plannedEvent, due)
	}
	if e.Attempts > 0 {
		t.visits.sent++
		t.visits.timeline.bin(sent).add(sentEvent, sent)
		t.lateness.add(sent - due)
	}
}

// endVisit counts a visit whose last request was sent. It would have ended at done, had the scenario no waits.
func (t *tally) endVisit(a *answer, due, done time.Duration) {
	t.visits.addOutcome(a, due, done)
	if a.ok {
		t.visits.timeline.bin(done).add(completedEvent, done)
	} else if a.status != (status{}) {
		t.refused++
	}
}

// step returns the outcomes of a step, which it creates if need be.
func (t *tally) step(name string) *outcomes {
	if t.steps[name] == nil && len(t.steps) >= maxKinds {
		name = otherKind
	}
	if t.steps[name] == nil {
		name = strings.Clone(name)
		t.steps[name] = newOutcomes()
		t.stepNames = append(t.stepNames, name)
	}
	return t.steps[name]
}

// addOutcome counts the end of a visit, or of a step's request.
func (o *outcomes) addOutcome(a *answer, due, done time.Duration) {
	if a.unanswered {
		return
	}
	b := o.timeline.bin(due)
	if a.ok {
		o.ok++
		b.add(okEvent, due)
	} else {
		o.errors++
		b.add(errorEvent, due)
	}
	if a.kind == timeoutKind {
		o.timeouts++
	}
	if a.ok || a.kind == timeoutKind {
		o.latency.add(done - due)
		b.latency.add(done - due)
	} else {
		o.errorLatency.add(done - due)
	}
}

// addAnswer counts a request by its status and its kind of error.
func (o *outcomes) addAnswer(e *journal.Entry, a *answer) {
	if e.Attempts > 1 && e.Format == journal.ResultsFormat {
		o.retries++
	}
	switch {
	case a.unanswered:
	case a.ok:
		countStatus(o.successes, a.status)
	default:
		o.addError(a)
	}
}

func countStatus(counts map[status]int, s status) {
	if len(counts) >= maxKinds && counts[s] == 0 {
		s = status{code: otherKind}
	}
	counts[s]++
}

func (o *outcomes) addError(a *answer) {
	countStatus(o.failures, a.status)
	name := a.kind
	if o.kinds[name] == nil && len(o.kinds) >= maxKinds {
		name = otherKind
	}
	kind := o.kinds[name]
	if kind == nil {
		kind = &ErrorKind{Kind: strings.Clone(name), Answered: a.status != status{}}
		o.kinds[kind.Kind] = kind
	}
	kind.Count++
	if kind.Example == "" {
		kind.Example = strings.Clone(a.reason)
	}
}

func (o *outcomes) figures() Outcomes {
	f := Outcomes{
		Unanswered: max(o.sent-o.ok-o.errors, 0), Timeouts: o.timeouts, Retries: o.retries,
		Percentiles: o.latency.percentiles(), ErrorLatency: o.errorLatency.percentiles(),
		Statuses: map[string]int{}, ErrorKinds: []ErrorKind{},
	}
	if o.sent > 0 {
		f.ErrorRate = float64(o.errors) / float64(o.sent)
	}
	for _, counts := range []map[status]int{o.successes, o.failures} {
		for answer, count := range counts {
			if answer != (status{}) {
				f.Statuses[answer.String()] += count
			}
		}
	}
	for _, kind := range o.kinds {
		f.ErrorKinds = append(f.ErrorKinds, *kind)
	}
	slices.SortFunc(f.ErrorKinds, func(a, b ErrorKind) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Kind, b.Kind)) })
	return f
}
