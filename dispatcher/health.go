package dispatcher

import (
	"log/slog"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// failingFor is how long errors may follow each other before the log says so, however few they are.
	failingFor = 3 * time.Second
	// warningGap spaces the repeats of a warning whose cause goes on.
	warningGap = 30 * time.Second
	// notableWait is the shortest wait for a sender's earlier messages that the log speaks of.
	notableWait = 500 * time.Millisecond
)

// NoAnswer is the key of [Answers.Statuses] for attempts that got none.
const NoAnswer = "none"

// Answers sums up what the upstream has said to a flow's messages.
type Answers struct {
	// Statuses counts attempts by HTTP status, by the name of a gRPC code, or under NoAnswer.
	Statuses    map[string]uint64 `json:"statuses"`
	LastError   *Attempt          `json:"last_error,omitempty"`
	LastRetried *Attempt          `json:"last_retried,omitempty"` // the last that led to another attempt
	Failing     bool              `json:"failing"`                // the latest attempt ended in an error
}

// An Attempt describes one that went wrong.
type Attempt struct {
	At     time.Time `json:"at"`
	Status string    `json:"status"`          // as in Answers.Statuses
	Error  string    `json:"error,omitempty"` // what went wrong, if Status does not say
	Body   string    `json:"body,omitempty"`  // the start of the answer, unless a device got it
}

// answerCounts is Answers as it is stored. Numbers as keys spare each delivery a conversion.
type answerCounts struct {
	HTTP        map[int]uint64    `json:"http,omitempty"` // zero stands for no answer
	GRPC        map[string]uint64 `json:"grpc,omitempty"`
	LastError   *Attempt          `json:"last_error,omitempty"`
	LastRetried *Attempt          `json:"last_retried,omitempty"`
}

// health is what a dispatcher remembers in order to warn of trouble.
type health struct {
	errors      int       // attempts in a row that ended in an error
	errorsSince time.Time // when the first of them ended
	failing     bool      // the log has said so

	// disturbed is the last start, resumption or retry. Waiting before it is not for order's sake.
	disturbed time.Time

	timeouts, failures, filling, stalled, order warning
}

// A warning is repeated for as long as its cause goes on, at most once in warningGap.
type warning struct {
	next   time.Time
	events int // since it was last given
}

// due counts an event. If the warning is to be given now, due returns how many events it covers.
func (w *warning) due(now time.Time) (events int) {
	w.events++
	if w.next.After(now) {
		return 0
	}
	events = w.events
	*w = warning{next: now.Add(warningGap)}
	return events
}

func statusName(status int) string {
	if status == 0 {
		return NoAnswer
	}
	return strconv.Itoa(status)
}

func (c *Core) answers() Answers {
	counts := &c.state.Answers
	a := Answers{
		Statuses: map[string]uint64{}, LastError: counts.LastError, LastRetried: counts.LastRetried,
		Failing: c.health.errors > 0,
	}
	maps.Copy(a.Statuses, counts.GRPC)
	for status, n := range counts.HTTP {
		a.Statuses[statusName(status)] = n
	}
	return a
}

// countAnswer notes the outcome of an attempt, if that reached for the upstream.
func (c *Core) countAnswer(job *Job, o *Outcome, now time.Time) {
	held := job.Message.Kind == shelf.Ticket
	if held && o.Fate != Delivered && o.Fate != Failed {
		return
	}
	if job.again() {
		c.health.disturbed = now
	}
	counts := &c.state.Answers
	if o.Code != "" {
		counts.GRPC = increment(counts.GRPC, o.Code)
	} else {
		counts.HTTP = increment(counts.HTTP, o.Status)
	}

	if o.Fate == Delivered && o.Status < http.StatusBadRequest && (o.Code == "" || o.Code == "OK") {
		if c.health.failing {
			c.log.Info("upstream is answering again")
		}
		c.health.errors, c.health.failing = 0, false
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
		c.warnIfStalled(job, attempt, now)
	}
	c.warnOfErrors(o, held, now)
}

func increment[K comparable](counts map[K]uint64, key K) map[K]uint64 {
	if counts == nil {
		counts = map[K]uint64{}
	}
	counts[key]++
	return counts
}

func (c *Core) warnOfErrors(o *Outcome, held bool, now time.Time) {
	h := &c.health
	if h.errors == 0 {
		h.errorsSince = now
	}
	h.errors++
	if !h.failing && (h.errors >= failingAfter || now.Sub(h.errorsSince) >= failingFor) {
		h.failing = true
		text := "upstream is failing; messages stay shelved and are retried"
		switch {
		case held:
			text = "upstream is failing; held requests get its errors"
		case o.Fate == Failed:
			text = "upstream is failing; the messages that it refuses are kept"
		}
		c.log.Warn(text, "status", c.state.Answers.LastError.Status, errorAttr(o.Err))
	}

	if o.TimedOut && o.Fate == Retry {
		if n := h.timeouts.due(now); n > 0 {
			c.log.Warn("attempts time out and are repeated, so the upstream may get a message more than once; "+
				"if it is only slow, raise limits.upstream_timeout", "time_outs", n)
		}
	}
}

// errorAttr is left out of the log if there is no error.
func errorAttr(err error) slog.Attr {
	if err == nil {
		return slog.Attr{}
	}
	return slog.Any("error", err)
}

// warnIfStalled speaks of a message that keeps its sender's later ones waiting while others get through.
func (c *Core) warnIfStalled(job *Job, attempt *Attempt, now time.Time) {
	const notableAttempts = 5
	othersSucceed := c.health.errors < job.Attempt-1
	if !job.head || job.Attempt < notableAttempts || !othersSucceed || c.ordering.queues[job.sender] == nil {
		return
	}
	if c.health.stalled.due(now) > 0 {
		c.log.Warn("a message is retried again and again, and its sender's later ones wait and take up the shelf; "+
			"to give such messages up, set max_attempts",
			"number", job.Message.Number, "attempts", job.Attempt, "status", attempt.Status, "queued", c.state.Queued)
	}
}

// warnOfFailure speaks of a message that has just failed and is kept.
func (c *Core) warnOfFailure(o *Outcome, now time.Time) {
	if n := c.health.failures.due(now); n > 0 {
		c.log.Warn("a message failed and is kept; on a server, see `deviceflow flows failed`",
			"status", o.Status, errorAttr(o.Err), "new", n, "kept", c.state.Kept)
	}
}

// warnIfFilling says, again and again, that failed messages take up a quarter of the shelf or more.
// It returns when to look again.
func (c *Core) warnIfFilling(now time.Time) time.Time {
	limit, kept := c.config.MaxBytes, c.state.KeptBytes
	if limit == 0 || kept < (limit+3)/4 {
		return time.Time{}
	}
	if c.health.filling.due(now) > 0 {
		c.log.Warn("failed messages are filling the shelf, and devices get 429 once it is full; "+
			"resend or purge them with `deviceflow flows failed`",
			"kept", c.state.Kept, "size", humanize.IBytes(uint64(kept)), "limit", humanize.IBytes(uint64(limit)))
	}
	return c.health.filling.next
}

// warnOfOrder speaks of a job that leaves its sender's queue late, if the queue is the main cause.
func (c *Core) warnOfOrder(job *Job, now time.Time) {
	lateness, waited := now.Sub(job.Due), now.Sub(later(later(job.queuedAt, job.Due), c.health.disturbed))
	capped := c.inFlight+1 >= c.config.Slots && c.config.Slots > 1 || c.rate.next.After(now.Add(-paceSlack))
	if !job.head || job.again() || waited < notableWait || waited < lateness/2 || capped {
		return
	}
	if n := c.health.order.due(now); n > 0 {
		c.log.Warn("messages are late mainly because each waits for its sender's earlier ones; "+
			"if the upstream needs no order, set `order: none`", "messages", n, "lateness", lateness.Round(time.Millisecond))
	}
}
