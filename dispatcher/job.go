package dispatcher

import (
	"strconv"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Job is one attempt to deliver a message.
type Job struct {
	Message *shelf.Message
	Round   int // counted from 0
	Attempt int // counted from 1
	// Due is when this attempt should be made.
	Due time.Time
	// Drop is set on a ticket whose device is to be told that its request was dropped.
	// A stored message that is dropped is never handed to a Sender.
	Drop bool

	// round is the round that released the job. It is nil if the job was read from the index.
	round *round
	// firstDue is when the message's first attempt was due.
	firstDue time.Time
	// limitedAttempts counts the message's attempts whose outcomes had a Limit.
	limitedAttempts int

	// The next fields describe the index entry that the job was read from. They are zero for a job from a round.

	// entryDue is the time under which the index has the message.
	entryDue time.Time
	// entryDelayed says that the entry waited out the strategy's delay, before any attempt.
	entryDelayed bool
	// entryQueued says that the entry waited for its sender's earlier messages, before any attempt.
	entryQueued bool
	// entryIsHead says that the entry was stored as its sender's head.
	entryIsHead bool

	// The next fields keep a sender's messages in order. See the type ordering.

	// sender is zero if the message needs no order.
	sender senderID
	// isHead says that this is the one message that its sender has under way.
	isHead bool
	// unspilled says that the job is in its sender's queue, and counts in ordering.unspilled.
	unspilled bool
	// spilled says that the job is in its sender's queue, and that a commit is to move it to the index.
	spilled bool
	// queuedAt is when the job joined its sender's queue.
	queuedAt time.Time

	// A Dispatcher keeps a finished job in these fields until it reports the job to its core. See the type outcomes.

	outcome    Outcome
	finishedAt time.Time
	earlier    *Job
}

// sentBefore reports whether the job is a retry, or a failed message that an operator has resent.
func (j *Job) sentBefore() bool { return j.round == nil && !j.entryDelayed && !j.entryQueued }

// A Sender carries out jobs.
type Sender interface {
	// Send starts the job and returns at once. Later it calls done, exactly once, from any goroutine.
	Send(job *Job, done func(*Job, Outcome))
}

// A Fate is what became of a message.
type Fate uint8

const (
	// Retry means that the attempt is worth repeating, so the message stays on the shelf.
	Retry Fate = iota
	// Delivered means that the upstream took the message.
	Delivered
	// Dropped means that the strategy chose to lose the message.
	Dropped
	// Failed means that the message could not be delivered. A stored message is kept, to be resent or purged.
	Failed
	// Abandoned means that a held request's device has left, or that a failed message was purged.
	Abandoned
)

// String returns the fate's name in journals and metrics. Users know Retry as "shelved".
func (f Fate) String() string {
	switch f {
	case Retry:
		return "shelved"
	case Delivered:
		return "delivered"
	case Dropped:
		return "dropped"
	case Failed:
		return "failed"
	case Abandoned:
		return "abandoned"
	default:
		return "fate " + strconv.Itoa(int(f))
	}
}

// An Outcome is what came of a job, as its Sender reports it.
type Outcome struct {
	Fate Fate
	// Status is the HTTP status of the upstream's answer, or zero if there was no answer.
	Status int
	// Code is the name of the answer's gRPC code, if it had one.
	Code string
	// Body is the start of an answer that refused the message.
	Body string
	// Err is what went wrong, if Status does not say.
	Err error
	// ShelfFailed says that the shelf could not give the whole message, so the upstream cannot have taken it.
	// With the fate Retry, that does not count as an attempt.
	ShelfFailed bool
	// TimedOut says that the upstream did not answer in time, so it may have the message all the same.
	TimedOut bool
	// Limit bounds the retries for a kind of error that may never pass. With the fate Retry, the message
	// fails once this many of its outcomes have had a Limit. Zero means that this outcome does not count.
	Limit int
	// RetryAfter is the pause that the upstream asked for, if any.
	RetryAfter time.Duration
	// Latency is the time from sending to this outcome. It is zero if nothing was sent.
	Latency time.Duration
}

// A Result is the record of one attempt or drop. Metrics and reports are made from results.
type Result struct {
	Outcome
	// Message is valid only during the call that is given the result.
	Message *shelf.Message
	// Number is the message's number in the log.
	Number uint64
	// Device is empty if the message names no device. It shares the message's memory.
	Device  []byte
	Round   int // counted from 0
	Attempt int // counted from 1
	// Again says that the message had been sent before: this is a retry, or an operator resent the message.
	Again bool

	// Received is when the message reached the shelf.
	Received time.Time
	// Planned is when the message's first attempt was due.
	Planned time.Time
	// Due is when this attempt was due, and Sent is when it was made.
	Due  time.Time
	Sent time.Time
}

// Lateness is how long after its due time the message was sent.
func (r *Result) Lateness() time.Duration { return max(0, r.Sent.Sub(r.Due)) }
