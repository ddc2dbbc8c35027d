package visit

import "time"

// An Outcome says how one attempt at a step ended.
type Outcome uint8

const (
	// OK means that the whole answer came, and passed the step's check. The default check asks for the protocol's success.
	OK Outcome = iota
	// Failed means a refusal, a broken connection, a false check, or an answer without a value that was to be kept.
	Failed
	// TimedOut means that the whole answer had not come within the plan's Timeout.
	TimedOut
	// Unanswered means that the request had left, and was broken off because the run was stopped.
	Unanswered
	// Dropped means that the strategy or the device's profile lost the visit, so that nothing was sent.
	Dropped
	// Abandoned means that the run was stopped while the visit waited for this attempt, so that it was never sent.
	Abandoned
)

// Left reports whether a request was sent.
func (o Outcome) Left() bool { return o != Dropped && o != Abandoned }

// A Result is the record of one attempt at one step of a visit. Every figure of a load test is made from results.
type Result struct {
	// Visit is the visit's number in the whole plan, from 0.
	Visit uint64
	// Device is the name of the device that visits.
	Device string
	// Round is counted from 0.
	Round int
	// Step is an index into [Run.Steps], and Attempt is counted from 1.
	Step, Attempt int

	// Due is when this attempt should have left: the visit's planned time, or the end of the answer, wait or pause before it.
	// Without a plan, a visit is due when it begins. Sent is when the attempt began, and Done is when it ended.
	Due, Sent, Done time.Time
	// Planned is when the visit's first attempt was due.
	Planned time.Time
	// Waited is the sum of the visit's waits so far, without the pauses before retries.
	Waited time.Duration

	Outcome Outcome
	// Status is the answer in its protocol's words, such as "200", "OK" or "UNAVAILABLE". It is empty if there was no answer.
	Status string
	// HTTP is the status as a number if the step speaks plain HTTP, and otherwise zero.
	HTTP int
	// Reason says why the outcome is Failed or TimedOut: the gRPC message, the start of the body, the check or the error.
	// The service wrote it, so it may hold any text. It is valid UTF-8, of at most about 200 bytes, and may be empty.
	Reason string

	// First is set on a visit's first result, and Last on its last.
	First, Last bool
	// AfterFailure says that an earlier step of the visit failed for good. Only a replay goes on after that.
	// A visit has succeeded if its last result is OK and does not have this set.
	AfterFailure bool
	// Retried says that the step is tried again after this attempt.
	Retried bool
}
