package pump

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/sorter/gate"
)

const (
	// overhead is about how many bytes a queued message takes besides its size.
	overhead = 384
	// maxBatch and maxBatchBytes bound what one call of [Sink.Forward] is given.
	maxBatch      = 256
	maxBatchBytes = 256 << 10
)

// delivered is the result of a message that has been sent. No upstream answers a single message, so it counts as an OK.
var delivered = gate.Result{Status: http.StatusOK, Code: "OK"}

// A state says what is to be done with a queued message.
type state uint8

const (
	held state = iota
	released
	discarded
)

// A queued is a message in a stream's queue. It is the [gate.Waiter] of its own ticket.
type queued[T any] struct {
	stream  *Stream[T]
	message T
	size    int64
	// number is the message's place in its stream, counted from 1.
	number uint64
	// route is nil if no flow has taken the message.
	route *Route
	entry gate.Entry
	// abandoned is what the gate sees of [Stream.Abandon].
	abandoned atomic.Bool

	// Stream.mu guards the other fields while the message is in the queue.
	next  *queued[T]
	state state
	cause Cause
	// unreported says that the dispatcher waits to hear what came of sending the message.
	unreported bool
}

func (q *queued[T]) Present() bool { return !q.abandoned.Load() }

// Receive takes the message's verdict. A message that must wait behind a held one is reported as delivered at once. Otherwise
// it would keep its place among the dispatcher's jobs in flight, and the held one might never get a place. A dispatcher keeps
// a stream's delays in order, so that case takes two flows, rounds that overlap, or a key.
func (q *queued[T]) Receive(verdict gate.Verdict) {
	s := q.stream
	var result gate.Result
	s.mu.Lock()
	switch {
	case q.state != held:
	case s.resetAt != 0 && q.number > s.resetAt, !s.sink.Present(q.message):
		q.state, q.cause = discarded, Abandoned
	case verdict == gate.Forward:
		q.state, result = released, delivered
		q.unreported = q == s.firstHeld
	case verdict == gate.Drop:
		q.state, q.cause = discarded, Dropped
		result.Dropped = true
		if q.route.Reset {
			s.resetAt = q.number
		}
	case verdict == gate.Supersede:
		q.state, q.cause = discarded, Superseded
	default:
		q.state, q.cause = discarded, Rejected
	}
	reportNow := !q.unreported
	s.advance()
	s.mu.Unlock()

	if reportNow {
		s.pump.Gate.Finish(&q.entry, result)
	}
}

// reject ends a message that the gate does not have.
func (q *queued[T]) reject() {
	s := q.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.state == held {
		q.state, q.cause = discarded, Rejected
		s.advance()
	}
}

// push queues a message whose ticket has this serial number, which is zero for none. It returns the stream's run.
func (s *Stream[T]) push(q *queued[T], serial uint64) (run uint64) {
	s.pump.buffered.Add(q.size + overhead)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle.Store(false)
	s.pushed++
	q.number = s.pushed
	s.bytes += q.size + overhead
	if s.head == nil {
		s.head = q
	} else {
		s.tail.next = q
	}
	s.tail = q
	if q.route != nil {
		s.lastRoute = q.route
	}
	if s.firstHeld == nil {
		s.firstHeld, s.run = q, serial
	}
	s.advance()
	return s.run
}

// advance moves firstHeld past the messages that have their verdicts, and sees that those get to the sink. The caller holds mu.
func (s *Stream[T]) advance() {
	for s.firstHeld != nil && s.firstHeld.state != held {
		s.firstHeld = s.firstHeld.next
	}
	if s.head != s.firstHeld && !s.draining {
		s.draining = true
		go s.drain()
	}
}

// drain hands messages to the sink until the queue is empty, or its head is held.
func (s *Stream[T]) drain() {
	var batch []*queued[T]
	var messages []T
	for {
		if batch = s.takeBatch(batch[:0]); len(batch) == 0 {
			return
		}
		if first := batch[0]; first.state == discarded {
			s.sink.Discard(first.message, first.route, first.cause)
		} else {
			messages = messages[:0]
			for _, q := range batch {
				messages = append(messages, q.message)
			}
			s.forward(batch, messages)
			clear(messages)
		}
		s.free(batch)
	}
}

// takeBatch removes one discarded message from the head of the queue, or a run of released ones. If there are none, the
// draining ends.
func (s *Stream[T]) takeBatch(batch []*queued[T]) []*queued[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	var bytes int64
	for s.head != s.firstHeld && len(batch) < maxBatch && bytes < maxBatchBytes {
		q := s.head
		if len(batch) > 0 && (q.state == discarded || batch[0].state == discarded) {
			break
		}
		s.head, q.next = q.next, nil
		batch = append(batch, q)
		bytes += q.size
	}
	if s.head == nil {
		s.tail = nil
	}

	s.draining = len(batch) > 0
	if !s.draining && s.head == nil {
		s.lastRoute = nil
		s.idle.Store(true)
	}
	if !s.draining {
		s.drained.Broadcast()
	}
	return batch
}

// forward gives a batch to the sink, and reports what came of each message.
func (s *Stream[T]) forward(batch []*queued[T], messages []T) {
	for len(batch) > 0 {
		began := time.Now()
		sent, err := s.sink.Forward(messages)
		result := delivered
		result.Latency = time.Since(began)
		for _, q := range batch[:sent] {
			if q.unreported {
				s.pump.Gate.Finish(&q.entry, result)
			}
		}
		if err == nil || sent == len(batch) {
			return
		}
		s.fail(batch[sent], err)
		batch, messages = batch[sent+1:], messages[sent+1:]
	}
}

// fail reports a message that could not be sent.
func (s *Stream[T]) fail(q *queued[T], err error) {
	p := s.pump
	switch {
	case q.unreported:
		p.Gate.Finish(&q.entry, gate.Result{Error: err.Error()})
	case q.route != nil:
		p.lost.Add(1)
		p.lossWarnings.Do(func() {
			p.Log.Warn("a message that was released behind a held one has counted as delivered, and now cannot be sent",
				"flow", q.route.Flow, "error", err)
		})
	}
}

// free gives back the room of a batch that the sink has finished with.
func (s *Stream[T]) free(batch []*queued[T]) {
	var bytes int64
	last := batch[len(batch)-1].number
	for _, q := range batch {
		bytes += q.size + overhead
		if q.route != nil {
			q.route.Gate.Flow.ByteCounter().Add(-q.size)
			q.route.Gate.Flow.Leave()
		}
		var none T
		q.message = none // the gate may keep an abandoned message's entry for a while
	}
	clear(batch)
	s.pump.buffered.Add(-bytes)

	s.mu.Lock()
	s.bytes -= bytes
	if s.resetAt <= last { // the adapter has had the drop, and has dealt with the messages behind it
		s.resetAt = 0
	}
	resume := s.stalled && s.limitReached() == ""
	if resume {
		s.stalled = false
	}
	s.mu.Unlock()
	if resume {
		s.pump.stalled.Add(-1)
		s.sink.Resume()
	}
}
