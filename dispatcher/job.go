// Package dispatcher owns time: it cuts a shelf into rounds, releases each message when its strategy
// says, retries what can be retried, and records every fate.
//
// [Core] decides. It has no goroutines or timers, and takes the time as an argument, so any clock can
// drive it. [Dispatcher] drives it in real time.
//
// Messages are sent first and their fates stored afterwards, so a crash loses none. It repeats those
// whose fates were not yet stored, and sending stops before they number more than [Config.Repeats].
package dispatcher

import (
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

// Config is the part of a flow's configuration that concerns its dispatcher.
type Config struct {
	Strategy    *strategy.Strategy
	Round       strategy.Round
	Seed        int64
	Order       Order
	MaxRate     float64 // attempts a second; zero for no cap
	MaxAttempts int     // zero for no limit
	Slots       int     // messages in flight at once; at least 1
	Repeats     int     // messages in flight, or delivered and not yet stored as such; at least 1
	NoResends   bool    // devices are known not to resend a dropped message, so it needs no key
	// AtMostOnce is for a source that stores no messages. Each then gets one attempt, a failed one is not kept,
	// and sending never waits for a commit.
	AtMostOnce bool
	MaxBytes   int64 // the cap on the shelf's weight; zero for none
}

// worthFreeing is the weight that delivered messages may keep from new ones while commits are sparse.
func (c *Config) worthFreeing() int64 {
	if c.MaxBytes == 0 {
		return shelf.MaxInline
	}
	return min(shelf.MaxInline, c.MaxBytes/16+1)
}

// A Job is one attempt to deliver a message.
type Job struct {
	Message *shelf.Message
	Round   int // counted from 0
	Attempt int // counted from 1
	Due     time.Time
	// Drop is set on a ticket whose device is to be told that it was dropped.
	// A stored message that is dropped never becomes a job.
	Drop bool

	round   *round    // nil if the message comes from the due-time index
	slot    time.Time // its place there
	delayed bool      // it is there for its strategy's delay, and has not left before
	queued  bool      // it is there for its sender's earlier messages, and has not left before
	planned time.Time // when its first attempt was due
	limited int       // how many of its attempts had an Outcome.Limit

	sender       sender    // zero if it needs no order
	head         bool      // it is its sender's one message under way
	storedAsHead bool      // its entry in the index says so
	waiting      bool      // it is in its sender's queue, and counts in ordering.waiting
	spilled      bool      // it is in its sender's queue, and on its way to the index
	queuedAt     time.Time // when it joined that queue
}

// again reports whether the message has left before.
func (j *Job) again() bool { return j.round == nil && !j.delayed && !j.queued }

// A Sender carries out jobs.
type Sender interface {
	// Send starts the job and returns at once. Later it calls done, exactly once, from any goroutine.
	Send(job *Job, done func(*Job, Outcome))
}

// A Fate is what became of a message.
type Fate uint8

// The fates. Shelved is the fate of an attempt that is worth repeating.
const (
	Retry Fate = iota
	Delivered
	Dropped
	Failed
	Abandoned
)

func (f Fate) String() string {
	return [...]string{"shelved", "delivered", "dropped", "failed", "abandoned"}[f]
}

// An Outcome is what came of a job.
type Outcome struct {
	Fate       Fate
	Status     int           // the upstream's, if it answered
	Code       string        // the name of its gRPC code, if it gave one
	Body       string        // the start of an answer that refused the message
	Err        error         // what went wrong, if Status does not say
	TimedOut   bool          // the upstream may have the message, though it did not answer
	Limit      int           // with Shelved: the message fails at this many outcomes that have a Limit
	RetryAfter time.Duration // if it asked for a pause
	Latency    time.Duration // from sending until now; zero if nothing was sent
}

// A Result is the record of one attempt or drop. Metrics and reports are made from these.
type Result struct {
	Outcome
	Number   uint64
	Device   []byte // empty if the message names none; it shares the message's memory
	Round    int
	Attempt  int
	Again    bool // the message had left before: this is a retry, or an operator sent it again
	Received time.Time
	Planned  time.Time // when its first attempt was due
	Due      time.Time
	Sent     time.Time
}

// Lateness is how long after its due time the message left.
func (r *Result) Lateness() time.Duration { return max(0, r.Sent.Sub(r.Due)) }
