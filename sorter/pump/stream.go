package pump

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/match"
)

// A Sink is the adapter's side of a [Stream]. T is the adapter's own form of a message.
//
// Each queued message comes to exactly one of Forward and Discard. The two are called in the order of the queue, one call at
// a time, on a goroutine of the stream. They may block, and may call any method of the stream but Wait and Settle.
type Sink[T any] interface {
	// Forward sends messages to the upstream. It returns how many it has sent, and why it could not send the next.
	// The stream then offers the ones behind that message again. Forward must not keep the slice.
	Forward(messages []T) (sent int, err error)
	// Discard ends a message that is not to be forwarded. The route is the one that took the message.
	Discard(message T, route *Route, cause Cause)
	// Present reports whether a held message can still be delivered. It is asked at the message's verdict, and if it says no,
	// the message is abandoned. It must not block, or call the stream.
	Present(message T) bool
	// Resume says that there is room again, after [Stream.Full] has returned true. It must not block.
	Resume()
}

// A Cause says why a message is not forwarded.
type Cause uint8

const (
	// Dropped means that the strategy has lost the message on purpose. The route says how the device is to learn of that.
	Dropped Cause = iota + 1
	// Superseded means that a later message with the same key has taken this one's place. The stream goes on.
	Superseded
	// Rejected means that the proxy or the flow is stopping, or has lost its shelf. The adapter must end the stream,
	// so that the device does not take the message for delivered.
	Rejected
	// Abandoned means that the adapter has given the message up.
	Abandoned
)

// These errors are for adapters to show to the device.
var (
	// ErrRejected explains the cause Rejected.
	ErrRejected = errors.New("the proxy or this flow is stopping, or has lost its shelf; a message was not forwarded")
	// ErrNameTooLong means that a message cannot be held.
	ErrNameTooLong = errors.New("the message's key or device is too long")
)

// An Origin describes the connection or call that a stream's messages come from.
type Origin struct {
	Carrier match.Carrier
	// Path, Query and Header describe the request that opened the stream, if there was one. Path is as [match.PlainPath]
	// returns it. They must stay valid for as long as messages are matched.
	Path, Query []byte
	Header      func(name string) []byte
	// Sender is the name, as a profile gives it, of the device of the messages that name none. It should not be empty,
	// since draws for each device need a name.
	Sender []byte
}

// A Stream is the queue of one connection's or call's messages. An idle Stream has no goroutine, and needs no closing.
// Its methods are safe for concurrent use, and only Wait and Settle block.
type Stream[T any] struct {
	pump *Pump
	sink Sink[T]

	// idle is set while the queue is empty and the sink is not at work.
	idle atomic.Bool

	mu sync.Mutex
	// head and tail are the ends of the queue. firstHeld is the first message in it that has no verdict yet, or nil.
	head, tail, firstHeld *queued[T]
	// bytes is the memory that the queue takes, with the messages that the sink is working on.
	bytes int64
	// lastRoute is the route of the message that was held last, whose flow's limits apply to the stream.
	lastRoute *Route
	draining  bool
	stalled   bool
	// drained tells of each end of the draining.
	drained sync.Cond
	// pushed counts the messages that have been queued. While the drop of one waits to break the stream off, resetAt is its number.
	pushed, resetAt uint64
	// run is the stream's number in its tickets, by which a dispatcher keeps their delays in order. It is new whenever no message
	// is held, so that none waits for the ticket of an abandoned one.
	run uint64
}

// Open returns an empty stream.
func Open[T any](p *Pump, sink Sink[T]) *Stream[T] {
	s := &Stream[T]{pump: p, sink: sink}
	s.drained.L = &s.mu
	s.idle.Store(true)
	return s
}

// Idle reports whether the sink has finished with all messages. The goroutine that queues the messages may then send one that
// no flow takes by itself, in place of calling Pass.
func (s *Stream[T]) Idle() bool { return s.idle.Load() }

// Pass queues a message that no flow takes, or anything else that must keep its place, such as the stream's end.
// The size is in bytes.
func (s *Stream[T]) Pass(message T, size int64) {
	s.push(&queued[T]{stream: s, message: message, size: size, state: released}, 0)
}

// Hold queues a message that a flow has taken, and gives it a ticket. The size is in bytes. The message is admitted even if
// the stream is full.
func (s *Stream[T]) Hold(taken Taken, message T, size int64) {
	route := taken.Route
	q := &queued[T]{stream: s, message: message, size: size, route: route, state: held}
	q.entry.Waiter = q
	route.Gate.Flow.Count()
	route.Gate.Flow.ByteCounter().Add(size)
	p := s.pump
	serial := p.Gate.NextSerial()
	run := s.push(q, serial)
	if route.Stopped {
		q.reject()
		return
	}

	ticket := shelf.Message{
		Protocol:   shelf.InStream,
		Origin:     shelf.Origin{Replica: p.Replica, Serial: serial},
		Connection: run,
		Key:        taken.key,
		Device:     taken.device,
		Size:       size,
	}
	p.Gate.Submit(route.Gate, &ticket, &q.entry, q.notShelved)
}

// notShelved ends a message that has got no ticket.
func (q *queued[T]) notShelved(err error) {
	if p := q.stream.pump; !errors.Is(err, gate.ErrStopped) {
		p.storeErrors.Do(func() { p.Log.Error("closing streams whose messages cannot be shelved", "error", err) })
	}
	q.reject()
}

// Abandon gives up the messages that have no verdict yet and that pick selects, or all of them if pick is nil. The other
// messages still go to the sink. The function pick must not call the stream.
func (s *Stream[T]) Abandon(pick func(T) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for q := s.firstHeld; q != nil; q = q.next {
		if q.state == held && (pick == nil || pick(q.message)) {
			q.abandoned.Store(true)
			q.state, q.cause = discarded, Abandoned
		}
	}
	s.advance()
}

// Wait returns when the stream is idle.
func (s *Stream[T]) Wait() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.idle.Load() {
		s.drained.Wait()
	}
}

// Settle returns when the sink has had all the messages that are ahead of the first held one.
func (s *Stream[T]) Settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.draining {
		s.drained.Wait()
	}
}

// Full reports whether the adapter must stop reading from the device. If so, the sink's Resume is called once when there is
// room again. An idle stream is never full, so that a message of any size gets through.
func (s *Stream[T]) Full() bool {
	if s.Idle() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := s.limitReached()
	if limit == "" {
		return false
	}
	p := s.pump
	if !s.stalled {
		s.stalled = true
		p.stalled.Add(1)
	}
	if s.firstHeld != nil {
		p.stallWarnings.Do(func() {
			p.Log.Warn("a device is not read until some of its held messages have left, "+
				"so a round or batch that needs more of them cannot close by count", "flow", s.firstHeld.route.Flow, "limit", limit)
		})
	}
	return true
}

// limitReached returns the key of a limit that keeps the stream from taking more, or "". The caller holds mu.
func (s *Stream[T]) limitReached() string {
	p, route := s.pump, s.lastRoute
	switch {
	case s.bytes == 0:
		return ""
	case s.bytes >= p.MaxStream:
		return "stream_buffer"
	case p.buffered.Load() >= p.MaxBuffered/2: // the other half is for the messages that are still arriving
		return "buffers"
	case route == nil:
		return ""
	case route.Gate.Flow.Requests() >= int64(route.Gate.MaxHeld):
		return "held"
	case route.Gate.Flow.Bytes() >= route.MaxHeldBytes:
		return "shelved_bytes"
	default:
		return ""
	}
}
