package dispatcher

import (
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// NoAnswer is the key in [Answers.Statuses] for the attempts that got no answer.
const NoAnswer = "none"

// Answers sums up what the upstream has said to a flow's messages.
type Answers struct {
	// Statuses counts attempts by HTTP status, by the name of a gRPC code, or under NoAnswer.
	Statuses map[string]uint64 `json:"statuses"`
	// LastError is the last attempt that ended in an error.
	LastError *Attempt `json:"last_error,omitempty"`
	// LastRetried is the last attempt that led to another attempt.
	LastRetried *Attempt `json:"last_retried,omitempty"`
	// Failing says that the latest attempt ended in an error.
	Failing bool `json:"failing"`
}

// An Attempt describes an attempt that ended in an error.
type Attempt struct {
	At time.Time `json:"at"`
	// Status is a key of [Answers.Statuses].
	Status string `json:"status"`
	// Error is what went wrong, if Status does not say.
	Error string `json:"error,omitempty"`
	// Body is the start of the answer. It is empty if the answer was passed on to a device.
	Body string `json:"body,omitempty"`
}

// answerCounts is the form in which the state keeps Answers.
type answerCounts struct {
	// HTTP has numbers as keys, so that no delivery has to format its status. Zero stands for no answer.
	HTTP        map[int]uint64    `json:"http,omitempty"`
	GRPC        map[string]uint64 `json:"grpc,omitempty"`
	LastError   *Attempt          `json:"last_error,omitempty"`
	LastRetried *Attempt          `json:"last_retried,omitempty"`
}

// answers returns the stored counts in the form that Status shows.
func (c *Core) answers() Answers {
	counts := &c.state.Answers
	a := Answers{
		Statuses:    map[string]uint64{},
		LastError:   counts.LastError,
		LastRetried: counts.LastRetried,
		Failing:     c.warnings.errorsInARow > 0,
	}
	maps.Copy(a.Statuses, counts.GRPC)
	for status, n := range counts.HTTP {
		a.Statuses[statusName(status)] = n
	}
	return a
}

func statusName(status int) string {
	if status == 0 {
		return NoAnswer
	}
	return strconv.Itoa(status)
}

// countAnswer counts what the upstream said to a job, and warns if the upstream is in trouble.
func (c *Core) countAnswer(job *Job, o *Outcome, now time.Time) {
	if o.ShelfFailed { // The upstream is not to blame.
		if o.Fate == Retry {
			c.warnOfUnreadableBody(o, now)
		}
		return
	}
	held := job.Message.Kind == shelf.Ticket
	if held && o.Fate != Delivered && o.Fate != Failed {
		return // A ticket's other fates say nothing about the upstream.
	}
	if job.sentBefore() {
		c.warnings.lastDisruption = now
	}
	counts := &c.state.Answers
	if o.Code != "" {
		counts.GRPC = increment(counts.GRPC, o.Code)
	} else {
		counts.HTTP = increment(counts.HTTP, o.Status)
	}

	// A held request counts as delivered even if the answer that its device got was an error.
	answerIsOK := o.Status < http.StatusBadRequest && (o.Code == "" || o.Code == "OK")
	if o.Fate == Delivered && answerIsOK {
		c.clearErrors()
		return
	}
	attempt := &Attempt{At: now.UTC(), Status: o.Code, Body: o.Body}
	if o.Code == "" {
		attempt.Status = statusName(o.Status)
	}
	if o.Err != nil {
		attempt.Error = o.Err.Error()
	}
	counts.LastError = attempt
	if o.Fate == Retry {
		counts.LastRetried = attempt
		c.warnIfSenderStalled(job, attempt, now)
	}
	c.warnOfErrors(o, held, now)
}

// increment adds one to counts[key] and returns counts, which it makes if it is nil.
func increment[K comparable](counts map[K]uint64, key K) map[K]uint64 {
	if counts == nil {
		counts = map[K]uint64{}
	}
	counts[key]++
	return counts
}
