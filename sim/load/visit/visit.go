package visit

import (
	"errors"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/sim/load/scenario"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/template"
)

// maxWait caps the long tail of a distribution.
const maxWait = 365 * 24 * time.Hour

// A visit is one device's way through a script. It belongs to one worker at a time, or to the waiting room.
type visit struct {
	number uint64
	facts  template.Visit
	client target.Client
	// arrival is the dispatcher's job, until that is reported done.
	arrival arrival

	script []scenario.Step
	// step is the index of the next step, and attempt is how often that has been tried.
	step, attempt int
	// due is when the next attempt is to be made, and planned is when the first was.
	due, planned time.Time
	// waited is the sum of the waits since the first attempt.
	waited time.Duration
	// begun says that the visit has a result, and failed that one of its steps has failed for good.
	begun, failed bool
}

// A worker carries visits on, one at a time. It reuses its memory for each.
type worker struct {
	*sender
	// fresh holds a visit that has not yet had to wait.
	fresh   visit
	attempt target.Attempt
	result  Result
}

// handle takes a visit as far as it can go without waiting.
func (w *worker) handle(t task) {
	v, now := t.resumed, time.Now()
	if v == nil {
		v = &w.fresh
		w.begin(v, t.arrival, now)
	}
	for {
		w.passWaits(v)
		switch {
		case v.due.After(now):
			w.wait(v)
			return
		case v.step == len(v.script):
			w.end(v)
			return
		case w.aborted.Load() || v.begun && w.stopped.Err() != nil:
			w.abandon(v)
			return
		}
		now = w.try(v, now)
	}
}

func (w *worker) begin(v *visit, a arrival, now time.Time) {
	number := a.job.Message.Number
	*v = visit{number: number, facts: w.factsOf(number, a.job.Round), arrival: a, script: w.scripts[w.generator.scriptOf(number)]}
	if v.due = a.job.Due; w.Plan.FlatOut {
		v.due = now
	}
	v.planned = v.due
	if w.kept > 0 {
		v.facts.Kept = make([]string, w.kept)
	}
	if v.client.Own = w.ownConnections(); v.client.Own || w.sessions {
		v.client.Device = w.roster.arrive(w.fleet.deviceOf(number))
	}
}

// passWaits moves a visit on to its next request, or to its end, and works out when that is due.
func (w *worker) passWaits(v *visit) {
	before := v.due
	for ; v.step < len(v.script) && v.script[v.step].Wait != nil; v.step++ {
		v.due = v.due.Add(time.Duration(min(v.script[v.step].Wait.Draw(w.draw(v)), float64(maxWait))))
	}
	if v.step < len(v.script) && v.script[v.step].At > 0 {
		if recorded := v.planned.Add(v.script[v.step].At); recorded.After(v.due) {
			v.due = recorded
		}
	}
	if v.begun {
		v.waited += v.due.Sub(before)
	} else {
		v.planned = v.due
	}
}

// draw returns random bits that depend only on the seed, the visit, its step and its attempt.
func (s *sender) draw(v *visit) uint64 {
	bits := splitmix.At(splitmix.At(0, uint64(s.Plan.Seed)), v.facts.Seq)
	return splitmix.At(splitmix.At(bits, uint64(v.step)), uint64(v.attempt))
}

// wait puts a visit into the waiting room.
func (w *worker) wait(v *visit) {
	if v == &w.fresh {
		v = new(w.fresh)
	}
	// A visit that waits uses no connection, so it must not hold up arrivals. Without a plan, though, it keeps its place.
	if !w.Plan.FlatOut {
		w.release(v)
	}
	if !w.waiting.add(v) {
		w.abandon(v)
	}
}

// try makes one attempt at the visit's next step, records it, and returns when it ended. Its latency includes opening a connection,
// as it would for a device.
func (w *worker) try(v *visit, now time.Time) time.Time {
	step, a, r := &v.script[v.step], &w.attempt, &w.result
	if now.Sub(v.due) > w.Plan.MaxLateness {
		w.bottleneck.late.Store(true)
	}
	*r = v.nextResult(now)
	a.Values.Reset(&v.facts, v.step)
	a.Client, a.Timeout, a.KeepAnswer = &v.client, w.Plan.Timeout, step.ReadsAnswer()
	if err := step.Target.Build(a); err != nil {
		a.Answer = target.Answer{Err: err}
	} else {
		step.Target.Send(a)
	}
	r.Done, r.Status, r.HTTP = time.Now(), a.Answer.Status, a.Answer.HTTP
	r.Outcome, r.Reason = w.judge(step, v)
	r.Reason = a.HideSecrets(r.Reason)

	v.begun, v.due = true, r.Done
	v.attempt++
	var pause time.Duration
	if r.Outcome == Failed || r.Outcome == TimedOut {
		pause, r.Retried = step.Retry.Pause(v.attempt, &a.Answer, w.draw(v))
	}
	switch {
	case r.Retried:
		v.due = v.due.Add(pause)
	case r.Outcome == OK || r.Outcome != Unanswered && w.Plan.Workload.Replay != nil: // The recorded device went on, too.
		v.step, v.attempt, v.failed = v.step+1, 0, v.failed || r.Outcome != OK
	default:
		v.step = len(v.script)
	}
	r.Last = v.nextRequest() < 0
	w.record(r)
	return r.Done
}

func (w *worker) judge(step *scenario.Step, v *visit) (_ Outcome, reason string) {
	switch answer := &w.attempt.Answer; {
	case answer.Err == nil:
		if ok, reason := step.Judge(answer, &v.facts); !ok {
			return Failed, reason
		}
		return OK, ""
	case errors.Is(answer.Err, target.ErrTimeout):
		return TimedOut, answer.Err.Error()
	case w.aborted.Load():
		return Unanswered, ""
	default:
		return Failed, target.Reason(answer.Err.Error())
	}
}

// nextRequest returns how many waits come before the visit's next request, or -1 if it has none left.
func (v *visit) nextRequest() int {
	return slices.IndexFunc(v.script[v.step:], func(s scenario.Step) bool { return s.Target != nil })
}

// nextResult begins the result of the next attempt.
func (v *visit) nextResult(now time.Time) Result {
	return Result{
		Visit: v.number, Device: v.facts.Device, Round: v.facts.Round - 1, Step: v.script[v.step].Label, Attempt: v.attempt + 1,
		Due: v.due, Sent: now, Done: now, Planned: v.planned, Waited: v.waited, First: !v.begun, AfterFailure: v.failed,
	}
}

// abandon ends a visit before its next attempt, because the run has been stopped.
func (s *sender) abandon(v *visit) {
	if v.step < len(v.script) {
		r := v.nextResult(time.Now())
		if r.Due.After(r.Sent) { // The figures must not reach into the future.
			r.Due = r.Sent
		}
		r.Outcome, r.Last = Abandoned, true
		s.record(&r)
	}
	s.end(v)
}

func (s *sender) end(v *visit) {
	if v.client.Device != nil {
		v.client.End()
		returns := v.number+s.fleet.count < s.generator.end()
		s.roster.leave(s.fleet.deviceOf(v.number), returns && s.keepsConnections())
	}
	s.release(v)
	s.underWay.Done()
}
