package dispatcher

import (
	"maps"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// minStreamsToSweep is the least size at which a streamOrder looks for streams that it can forget.
const minStreamsToSweep = 1024

// A streamOrder keeps delays from reordering the tickets of the messages inside one stream. Those messages leave in order in any
// case. But one whose verdict came early would count as delivered, and enter the journal, while it was still waiting.
type streamOrder struct {
	// lastDue has the time at which each stream's last delay ends, by the stream's replica and number.
	lastDue map[shelf.Origin]time.Time
	// sweepAt is the size of lastDue at which the delays that have ended are next removed.
	sweepAt int
}

// streamOf returns the stream of a message, and whether it has one.
func streamOf(m *shelf.Message) (stream shelf.Origin, ok bool) {
	return shelf.Origin{Replica: m.Origin.Replica, Serial: m.Connection}, m.Protocol == shelf.InStream && m.Connection != 0
}

// earliest returns the time before which a message would overtake an earlier one of its stream, or the zero time.
func (o *streamOrder) earliest(m *shelf.Message) time.Time {
	stream, ok := streamOf(m)
	if !ok {
		return time.Time{}
	}
	return o.lastDue[stream]
}

// noteDelay notes that a message is delayed until due.
func (o *streamOrder) noteDelay(m *shelf.Message, due, now time.Time) {
	stream, ok := streamOf(m)
	if !ok {
		return
	}
	if o.lastDue == nil {
		o.lastDue = map[shelf.Origin]time.Time{}
	}
	if len(o.lastDue) >= o.sweepAt {
		maps.DeleteFunc(o.lastDue, func(_ shelf.Origin, last time.Time) bool { return !last.After(now) })
		o.sweepAt = max(2*len(o.lastDue), minStreamsToSweep)
	}
	o.lastDue[stream] = due
}
