// Package pump holds the messages inside connections. It knows no protocol.
//
// A protocol's adapter opens a [Stream] for each connection or call, and cuts what the device sends into messages. It passes
// control traffic on by itself, so that it overtakes. For each other message it asks a [Matcher], and then calls
// [Stream.Hold] if a flow takes the message, or else [Stream.Pass]. A held message waits in the gate for its verdict, as a
// request does. The stream hands all its messages back to the adapter's [Sink] in the order in which they came.
//
// It serves the deviceflow command, and its names may change in any release.
package pump

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/match"
)

// Options are the settings that stay fixed while the process runs.
type Options struct {
	Gate    *gate.Gate
	Replica shelf.ReplicaID
	Log     *slog.Logger
	// LogInterval is the least time between two log lines about one kind of failure.
	LogInterval time.Duration
	// NameOf returns the name that stands for the device with this id. It may be nil.
	NameOf func(id []byte) []byte
	// MaxStream is the size in bytes at which one stream's queue is full. MaxBuffered bounds the bytes of all streams.
	MaxStream, MaxBuffered int64
}

// A Pump is what all the streams of a process share. It is safe for concurrent use.
type Pump struct {
	Options
	routes atomic.Pointer[routeTable]

	buffered, stalled, lost atomic.Int64

	stallWarnings, lossWarnings, storeErrors rate.Sometimes
}

// New returns a pump that has no routes yet.
func New(o Options) *Pump {
	p := &Pump{Options: o}
	for _, limiter := range []*rate.Sometimes{&p.stallWarnings, &p.lossWarnings, &p.storeErrors} {
		limiter.Interval = o.LogInterval
	}
	p.SetRoutes(nil)
	return p
}

// A Route is the part of a flow's settings that concerns the messages inside streams. It does not change once it is in use.
type Route struct {
	Rule
	Flow string
	// Gate has neither MaxHold nor ResendPause.
	Gate         gate.Route
	MaxHeldBytes int64
	// Stopped rejects all the flow's messages.
	Stopped bool
}

type routeTable struct {
	routes []*Route
	rules  *match.MessageTable // has a rule for each route, at the same index
}

// SetRoutes replaces the routes, for open streams too. The first route that fits a message takes it.
func (p *Pump) SetRoutes(routes []*Route) {
	rules := make([]match.Rule, len(routes))
	for i, route := range routes {
		rules[i] = match.Rule{Matcher: route.Matcher, Wanted: []*match.Locator{route.Key, route.Device}}
	}
	p.routes.Store(&routeTable{routes: routes, rules: match.NewMessageTable(rules)})
}

// MayTake reports whether any flow may take a message with this topic.
func (p *Pump) MayTake(topic []byte) bool { return p.routes.Load().rules.MayFit(topic) }

// ErrNoRoom means that the streams' buffers have no room for more of a message. Its text is shown to the device.
var ErrNoRoom = errors.New("the buffers for messages are full (limits.buffers)")

// Reserve counts bytes that an adapter keeps of a message which is not yet whole. Unless it fails, the adapter gives them
// back with [Pump.Release], before it queues or discards the message.
func (p *Pump) Reserve(bytes int64) error {
	if p.buffered.Add(bytes) > p.MaxBuffered {
		p.Release(bytes)
		return ErrNoRoom
	}
	return nil
}

// Release undoes [Pump.Reserve].
func (p *Pump) Release(bytes int64) { p.buffered.Add(-bytes) }

// Counts describe the streams of a process at one instant.
type Counts struct {
	// Buffered is the size in bytes of the messages in queues, and of those that are not yet whole.
	Buffered int64
	// Stalled is how many streams are not read, because a limit has been reached.
	Stalled int64
	// Lost is how many messages have counted as delivered while they waited behind a held one, and could then not be sent.
	Lost int64
}

// Counts returns the pump's counts.
func (p *Pump) Counts() Counts {
	return Counts{Buffered: p.buffered.Load(), Stalled: p.stalled.Load(), Lost: p.lost.Load()}
}
