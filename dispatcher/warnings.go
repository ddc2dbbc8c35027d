package dispatcher

import (
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/shelf"
)

// This file tells the operator of trouble, and of the setting or command that helps. Nothing here affects delivery.

const (
	// failingFor is how long errors may follow each other before the upstream is called failing, however few they are.
	failingFor = 3 * time.Second
	// warningInterval spaces the repeats of a warning whose cause goes on.
	warningInterval = 30 * time.Second
	// notableWait is the shortest wait for a sender's earlier messages that is worth a warning.
	notableWait = 500 * time.Millisecond
	// notableAttempts is the number of attempts from which a message that stalls its sender is worth a warning.
	notableAttempts = 5
	// stuckAfter is how long a round may wait in vain for more messages before that is worth a warning.
	stuckAfter = 30 * time.Second
)

// warnings is what a core remembers in order to warn of trouble without flooding the operator's log.
type warnings struct {
	// errorsInARow counts the latest attempts that have all ended in an error. The first of them ended at errorsSince.
	errorsInARow int
	errorsSince  time.Time
	// saidFailing says that this run of errors has been warned of.
	saidFailing bool

	// lastDisruption is when the core last started, was resumed, or got the outcome of a retry.
	// Waiting before that time is not blamed on the order of messages.
	lastDisruption time.Time

	// stuckRound is the last round that was reported as stuck, counted from 1.
	stuckRound int
	// saidNoDevice and saidNoKey belong to two messages that are logged only once.
	saidNoDevice, saidNoKey bool

	timeouts, failures, unreadableBodies, shelfFilling, senderStalled, lateForOrder repeatedWarning
}

// A repeatedWarning is given for as long as its cause goes on, but at most once in warningInterval.
type repeatedWarning struct {
	// next is when the warning may be given again.
	next time.Time
	// events counts the events since the warning was last given.
	events int
}

// count counts an event. If the warning is to be given now, count returns how many events it covers, and otherwise zero.
func (w *repeatedWarning) count(now time.Time) int {
	w.events++
	if w.next.After(now) {
		return 0
	}
	events := w.events
	*w = repeatedWarning{next: now.Add(warningInterval)}
	return events
}

// clearErrors ends a run of errors, after an attempt has succeeded.
func (c *Core) clearErrors() {
	if c.warnings.saidFailing {
		c.logger.Info("upstream is answering again")
	}
	c.warnings.errorsInARow = 0
	c.warnings.saidFailing = false
}

// warnOfErrors counts an attempt that ended in an error. It warns if the errors keep coming, or are time-outs.
// The argument held says that the attempt was for a held request.
func (c *Core) warnOfErrors(o *Outcome, held bool, now time.Time) {
	w := &c.warnings
	if w.errorsInARow == 0 {
		w.errorsSince = now
	}
	w.errorsInARow++
	failing := w.errorsInARow >= failingAfter || now.Sub(w.errorsSince) >= failingFor
	if failing && !w.saidFailing {
		w.saidFailing = true
		var text string
		switch {
		case held:
			text = "upstream is failing; held requests get its errors"
		case o.Fate == Failed:
			text = "upstream is failing; the messages that it refuses are kept"
		default:
			text = "upstream is failing; messages stay shelved and are retried"
		}
		c.logger.Warn(text, "status", c.state.Answers.LastError.Status, errorAttr(o.Err))
	}

	if o.TimedOut && o.Fate == Retry {
		timeouts := w.timeouts.count(now)
		if timeouts > 0 {
			c.logger.Warn("attempts time out and are repeated, so the upstream may get a message more than once; "+
				"if it is only slow, raise limits.upstream_timeout", "time_outs", timeouts)
		}
	}
}

// errorAttr returns the log attribute for err. For a nil error it returns the empty attribute, which slog leaves out.
func errorAttr(err error) slog.Attr {
	if err == nil {
		return slog.Attr{}
	}
	return slog.Any("error", err)
}

// warnIfSenderStalled warns of a job whose retries keep its sender's queue waiting while other messages get through.
func (c *Core) warnIfSenderStalled(job *Job, attempt *Attempt, now time.Time) {
	if !job.isHead || job.Attempt < notableAttempts || c.ordering.queues[job.sender] == nil {
		return
	}
	// If the run of errors is shorter than this message's own, some other message was delivered in between.
	othersSucceed := c.warnings.errorsInARow < job.Attempt-1
	if !othersSucceed {
		return
	}
	events := c.warnings.senderStalled.count(now)
	if events > 0 {
		c.logger.Warn("a message is retried again and again, and its sender's later ones wait and take up the shelf; "+
			"to give such messages up, set max_attempts",
			"number", job.Message.Number, "attempts", job.Attempt, "status", attempt.Status, "queued", c.state.Queued)
	}
}

// warnOfUnreadableBody warns of a message that waits because the shelf cannot give its body at present.
func (c *Core) warnOfUnreadableBody(o *Outcome, now time.Time) {
	tries := c.warnings.unreadableBodies.count(now)
	if tries > 0 {
		c.logger.Warn("cannot read a body from the shelf; its message stays shelved and is retried", errorAttr(o.Err), "tries", tries)
	}
}

// warnOfFailure warns of a message that has just failed and is kept.
func (c *Core) warnOfFailure(o *Outcome, now time.Time) {
	failures := c.warnings.failures.count(now)
	if failures > 0 {
		c.logger.Warn("a message failed and is kept; on a server, see `deviceflow flows failed`",
			"status", o.Status, errorAttr(o.Err), "new", failures, "kept", c.state.Kept)
	}
}

// warnIfFilling warns for as long as failed messages take up a quarter of the shelf or more.
// It returns when it should be called again, or the zero time.
func (c *Core) warnIfFilling(now time.Time) time.Time {
	limit, kept := c.config.MaxBytes, c.state.KeptBytes
	quarter := (limit + 3) / 4 // rounded up
	if limit == 0 || kept < quarter {
		return time.Time{}
	}
	events := c.warnings.shelfFilling.count(now)
	if events > 0 {
		c.logger.Warn("failed messages are filling the shelf, and devices get 429 once it is full; "+
			"resend or purge them with `deviceflow flows failed`",
			"kept", c.state.Kept, "size", humanize.IBytes(uint64(kept)), "limit", humanize.IBytes(uint64(limit)))
	}
	return c.warnings.shelfFilling.next
}

// warnIfLateForOrder warns of a job that is sent late from its sender's queue, if that queue is the main cause.
func (c *Core) warnIfLateForOrder(job *Job, now time.Time) {
	if !job.isHead || job.sentBefore() {
		return
	}
	lateness := now.Sub(job.Due)
	waitingSince := later(later(job.queuedAt, job.Due), c.warnings.lastDisruption)
	waited := now.Sub(waitingSince)
	if waited < notableWait || waited < lateness/2 {
		return
	}
	// A flow that is at one of its caps would be late without any order too.
	atInFlightCap := c.config.MaxInFlight > 1 && c.inFlight.all+1 >= c.config.MaxInFlight
	atRateCap := c.ratePacer.next.After(now.Add(-paceSlack))
	if atInFlightCap || atRateCap {
		return
	}
	messages := c.warnings.lateForOrder.count(now)
	if messages > 0 {
		c.logger.Warn("messages are late mainly because each waits for its sender's earlier ones; "+
			"if the upstream needs no order, set `order: none`", "messages", messages, "lateness", lateness.Round(time.Millisecond))
	}
}

// warnIfRoundStuck warns, once for each round, if the open round can close only by its count of messages and
// messages have stopped coming. It returns when it should be called again, or the zero time.
func (c *Core) warnIfRoundStuck(now time.Time) time.Time {
	open, closeRule := &c.state.Backlog, c.config.Round
	closesOnlyByCount := closeRule.Messages > 0 && closeRule.Idle == 0 && closeRule.Timeout == 0
	messagesWaitForClose := c.config.Strategy.Scheduled() && open.End != open.First
	if !closesOnlyByCount || !messagesWaitForClose || c.warnings.stuckRound == open.Round+1 {
		return time.Time{}
	}
	if stuckAt := open.Last.Add(stuckAfter); stuckAt.After(now) {
		return stuckAt
	}
	c.warnings.stuckRound = open.Round + 1
	c.logger.Warn("round is stuck short; close it with `deviceflow flows close`, or give `round` an idle or a timeout",
		"round", open.Round+1, "messages", open.End-open.First, "needs", closeRule.Messages)
	return time.Time{}
}

// warnOfMissingIdentity says, once each, that a message lacks the device or the key on which the strategy's
// random draws should depend. The argument drop says that the strategy drops the message.
func (c *Core) warnOfMissingIdentity(r *round, m *shelf.Message, drop bool) {
	if m.Damage != nil {
		return
	}
	w := &c.warnings
	if r.usesDevices {
		if len(m.Device) == 0 && !w.saidNoDevice {
			w.saidNoDevice = true
			c.logger.Warn("the strategy depends on the device, and a message names none, so it counts as a device of its own; " +
				"send an X-Device-Id, or set `device`")
		}
		return
	}
	if drop && len(m.Key) == 0 && !w.saidNoKey && !c.config.NoResends {
		w.saidNoKey = true
		c.logger.Info("dropping messages that have no key, so a device's retry counts as a new message; " +
			"send an Idempotency-Key, or set `key`, to give a retry the same fate")
	}
}
