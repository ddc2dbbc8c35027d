package relay

import (
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
)

// A Route is the part of a flow's settings that concerns its requests. It does not change once it is in use.
type Route struct {
	Flow        string
	Matcher     *match.Matcher
	Key, Device *match.Locator
	Appender    *shelf.Appender
	// State outlives the route, so that a change of settings keeps the counts.
	State *FlowState
	// Messages is nil unless the flow takes messages inside streams. If it takes nothing else, the two have one Matcher.
	Messages *pump.Route

	Upstream *upstream.Pool
	// Bandwidth is that of the strategy's delay, in bytes a second, or zero.
	Bandwidth float64
	// Preset is nil unless the flow has one.
	Preset *Preset
	// Stopped refuses all the flow's requests.
	Stopped bool

	// AckReply acknowledges a stored message. It applies only if Hold is not set.
	AckReply *Reply

	// Hold keeps the device waiting for the upstream's answer. The fields below apply only then.
	Hold      bool
	DropReply *Reply
	// ResendPause, MaxHold and MaxHeld are as in [gate.Route].
	ResendPause time.Duration
	MaxHold     time.Duration
	MaxHeld     int
	// NoMaxHold has the paths to which MaxHold does not apply.
	NoMaxHold    match.Paths
	MaxHeldBytes int64
}

// gateRoute returns the settings under which the gate holds a request for path.
func (r *Route) gateRoute(path []byte) gate.Route {
	route := gate.Route{Flow: &r.State.Flow, Appender: r.Appender, MaxHeld: r.MaxHeld, ResendPause: r.ResendPause}
	if r.MaxHold > 0 && !r.NoMaxHold.Fit(path) {
		route.MaxHold = r.MaxHold
	}
	return route
}

// forStreams returns the route of a flow that takes both requests and messages, as if it took only the messages.
func (r *Route) forStreams() *Route {
	streams := *r
	streams.Matcher, streams.Key, streams.Device = r.Messages.Matcher, r.Messages.Key, r.Messages.Device
	return &streams
}

// A FlowState is what this process knows of a flow's requests. The zero FlowState is ready for use.
type FlowState struct {
	gate.Flow

	// forwarding counts the requests that are with the upstream, and uploading the large bodies that are on their way to
	// the shelf. Each of these takes a file from the budget.
	forwarding, uploading atomic.Int64

	// route is the flow's latest route.
	route atomic.Pointer[Route]
}

// A routeTable has the routes that are in force together. It does not change.
type routeTable struct {
	routes []*Route
	rules  *match.Table // has a rule for each route, at the same index

	// presets has the routes that have a Preset.
	presets []*Route
	// hasGRPC and hasHTTP say whether some route takes that protocol.
	hasGRPC, hasHTTP bool
}

func newRouteTable(routes []*Route) *routeTable {
	t := new(routeTable)
	var rules []match.Rule
	add := func(route *Route) {
		t.routes = append(t.routes, route)
		rules = append(rules, match.Rule{Matcher: route.Matcher, Wanted: []*match.Locator{route.Key, route.Device}})
	}
	for _, route := range routes {
		if route.Messages != nil && !route.Matcher.Messages() {
			add(route.forStreams())
		}
		add(route)
		if route.Preset != nil {
			t.presets = append(t.presets, route)
		}
		if route.Matcher.GRPC() {
			t.hasGRPC = true
		} else {
			t.hasHTTP = true
		}
	}
	t.rules = match.NewTable(rules)
	return t
}

// find returns the first route that fits c, or nil. If its Matcher is for messages, c opens a stream that may have some for it.
func (t *routeTable) find(c *match.Candidate) *Route { return t.at(t.rules.Find(c)) }

// findPreflight returns the first route that might take the request which a browser's preflight announces, or nil.
func (t *routeTable) findPreflight(method, path []byte) *Route {
	return t.at(t.rules.FindPreflight(method, path))
}

func (t *routeTable) at(index int) *Route {
	if index < 0 {
		return nil
	}
	return t.routes[index]
}

// takesOnlyOtherProtocol reports whether there are routes, and none of them takes the protocol that grpc names.
func (t *routeTable) takesOnlyOtherProtocol(grpc bool) bool {
	if grpc {
		return t.hasHTTP && !t.hasGRPC
	}
	return t.hasGRPC && !t.hasHTTP
}
