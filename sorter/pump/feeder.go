package pump

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/sorter/gate"
)

// These errors end a [Feeder]'s stream.
var (
	// ErrReset means that a message has been dropped under a rule that has Reset.
	ErrReset = errors.New("a message was dropped")
	// ErrEnded means that the stream has been broken off.
	ErrEnded = errors.New("the stream has ended")
)

// An Outlet is where a [Feeder]'s messages go. Its methods are called one at a time, and may block.
type Outlet interface {
	// Send writes some messages to the upstream, as they are on the wire.
	Send(messages [][]byte) error
	// Frame returns a payload as a message on the wire.
	Frame(payload []byte) []byte
	// End passes on the device's orderly end of the stream.
	End()
	// Fail must break the stream off, in both directions. Its error is [ErrReset], [ErrRejected], or that of Send.
	Fail(error)
}

// A Feeder is a [Stream] for an adapter that reads the device on a goroutine of its own, and whose messages need no
// acknowledgement. Only that goroutine may match, wait and close. Any may queue, but one at a time, and any may abandon.
type Feeder struct {
	*Matcher
	pump   *Pump
	stream *Stream[parcel]
	sink   feederSink
	// reserved is how many bytes have been counted, and not yet queued.
	reserved atomic.Int64
	// hasRoom has a value when the reader should look at the stream again.
	hasRoom   chan struct{}
	abandoned atomic.Bool
}

// A parcel is what a Feeder queues: messages that have one fate, or the end.
type parcel struct {
	messages [][]byte
	kind     parcelKind
}

type parcelKind uint8

const (
	passing parcelKind = iota
	holding
	following // has the fate of the last held parcel
	ending
)

// NewFeeder returns a feeder for the messages from an origin. End it with [Feeder.Close].
func (p *Pump) NewFeeder(origin Origin, out Outlet) *Feeder {
	f := &Feeder{Matcher: p.NewMatcher(origin), pump: p, hasRoom: make(chan struct{}, 1)}
	f.sink = feederSink{feeder: f, out: out}
	f.stream = Open[parcel](p, &f.sink)
	return f
}

// AwaitRoom returns when the next message may be read. Meanwhile it asks now and then whether the device is present.
// Its only error is [ErrEnded].
func (f *Feeder) AwaitRoom(present func() bool) error {
	for f.stream.Full() {
		select {
		case <-f.hasRoom:
		case <-time.After(gate.WatchInterval):
			if !present() {
				return ErrEnded
			}
		}
	}
	return nil
}

// Append adds bytes that have arrived to a message, and counts them towards the pump's buffers until the message is queued.
// The message is expected to reach size bytes, but takes room only as they come. The only error is [ErrNoRoom].
func (f *Feeder) Append(message, more []byte, size int) ([]byte, error) {
	if err := f.pump.Reserve(int64(len(more))); err != nil {
		return nil, err
	}
	f.reserved.Add(int64(len(more)))
	if needed := len(message) + len(more); needed > cap(message) {
		const firstRoom = 32 << 10
		room := max(needed, min(max(2*needed, firstRoom), size))
		message = append(make([]byte, 0, room), message...)
	}
	return append(message, more...), nil
}

// Queue takes ownership of messages that have one fate, and holds them if a flow has taken them. Others that have nothing
// ahead of them are sent before it returns, so that control traffic overtakes only what waits.
func (f *Feeder) Queue(taken Taken, messages ...[]byte) {
	if taken.Route == nil && f.stream.Idle() {
		_ = f.sink.send(messages) // the outlet is told of a failure
		f.unreserve(messages)
		return
	}
	size := f.unreserve(messages)
	if taken.Route == nil {
		f.stream.Pass(parcel{messages, passing}, size)
	} else {
		f.stream.Hold(taken, parcel{messages, holding}, size)
	}
	if f.abandoned.Load() { // Abandon may have run just before the message was there
		f.stream.Abandon(nil)
	}
}

// Follow queues messages that get the fate of the last ones that a flow has taken, and takes ownership of them.
func (f *Feeder) Follow(messages ...[]byte) {
	f.stream.Pass(parcel{messages, following}, f.unreserve(messages))
}

// Forget gives back the room of a message that is not to be queued.
func (f *Feeder) Forget(message []byte) { f.unreserve([][]byte{message}) }

func (f *Feeder) unreserve(messages [][]byte) (size int64) {
	for _, m := range messages {
		size += int64(len(m))
	}
	f.reserved.Add(-size)
	f.pump.Release(size)
	return size
}

// End queues the device's orderly end of the stream. The held messages still get their verdicts.
func (f *Feeder) End() { f.stream.Pass(parcel{kind: ending}, 0) }

// Abandon gives up the held messages, and any that are held later. It does not block.
func (f *Feeder) Abandon() {
	f.abandoned.Store(true)
	f.stream.Abandon(nil)
}

// Close returns when the outlet has been called for the last time. That takes until the last verdict, unless the messages
// have been abandoned.
func (f *Feeder) Close() {
	f.pump.Release(f.reserved.Swap(0))
	f.stream.Wait()
}

// A feederSink is the [Sink] of a Feeder's stream.
type feederSink struct {
	feeder *Feeder
	out    Outlet

	// discarding says that the last held parcel was not forwarded.
	discarding bool
	// incomplete says that a message has been lost against the strategy's will, so the upstream must see no orderly end.
	incomplete bool
	// err is set once the outlet has been told to fail.
	err error
}

func (s *feederSink) Forward(parcels []parcel) (sent int, err error) {
	var messages [][]byte
	for _, p := range parcels {
		if p.kind == holding {
			s.discarding = false
		}
		if p.kind != following || !s.discarding {
			messages = append(messages, p.messages...)
		}
	}
	if err := s.send(messages); err != nil {
		return 0, err
	}
	if parcels[len(parcels)-1].kind == ending && !s.incomplete {
		s.out.End()
	}
	return len(parcels), nil
}

func (s *feederSink) send(messages [][]byte) error {
	if s.err == nil && len(messages) > 0 {
		if err := s.out.Send(messages); err != nil {
			s.fail(err)
		}
	}
	return s.err
}

func (s *feederSink) Discard(_ parcel, route *Route, cause Cause) {
	s.discarding = true
	switch {
	case cause == Abandoned:
		s.incomplete = true
	case cause == Rejected:
		s.fail(ErrRejected)
	case cause == Dropped && route.Reset:
		s.fail(ErrReset)
	case cause == Dropped && route.Substitute != nil:
		_ = s.send([][]byte{s.out.Frame(route.Substitute)}) // the outlet is told of a failure
	}
}

func (s *feederSink) fail(err error) {
	if s.err == nil {
		s.err = err
		s.feeder.Abandon()
		s.out.Fail(err)
	}
}

func (s *feederSink) Present(parcel) bool { return !s.feeder.abandoned.Load() }

func (s *feederSink) Resume() {
	select {
	case s.feeder.hasRoom <- struct{}{}:
	default:
	}
}
