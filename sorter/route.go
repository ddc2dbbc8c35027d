package sorter

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf"
)

// A Route is the part of a flow that concerns the sorter. It does not change once it is in use.
type Route struct {
	Flow        string
	Matcher     *Matcher
	Key, Device *Locator
	Appender    *shelf.Appender
	State       *FlowState // outlives the route, so that a change of settings keeps the counts

	Upstream *upstream.Pool
	Stopped  bool // all its requests are refused

	AckReply *Reply // unless Hold is set

	// Hold keeps the device waiting for the upstream's answer. The fields below apply only then.
	Hold         bool
	DropReply    *Reply
	ResendPause  time.Duration // before a dropped message is dropped again; zero counts it as a new one
	MaxHold      time.Duration // zero for no limit
	NoMaxHold    Paths         // where MaxHold does not apply
	MaxHeld      int
	MaxHeldBytes int64
}

// A FlowState is what this process knows of a flow's requests.
type FlowState struct {
	requests, departed, forwarding, uploading, bytes atomic.Int64

	taken atomic.Bool
	route atomic.Pointer[Route] // the latest
	drops drops
}

// Taken reports whether the flow has taken any request since its match last changed.
func (l *FlowState) Taken() bool { return l.taken.Load() }

// Requests returns how many requests are held.
func (l *FlowState) Requests() int64 { return l.requests.Load() }

// Departed returns how many tickets are on the shelf for requests that are no longer held.
func (l *FlowState) Departed() int64 { return l.departed.Load() }

// Bytes returns the size of the held bodies, as far as they have been read.
func (l *FlowState) Bytes() int64 { return l.bytes.Load() }

// A table finds the first route that fits a request. Routes with an exact path are indexed by it,
// so thousands of them cost no more than one.
type table struct {
	routes []*Route
	byPath map[string][]int // ascending indexes into routes
	others []int

	hasGRPC, hasHTTP bool // some route takes that protocol

	fields [formats]fieldTree // all that the routes look for in payloads
}

func newTable(routes []*Route) *table {
	t := &table{routes: routes, byPath: map[string][]int{}}
	for i, r := range routes {
		t.hasGRPC, t.hasHTTP = t.hasGRPC || r.Matcher.grpc, t.hasHTTP || !r.Matcher.grpc
		t.addFields(r)
		if !r.Matcher.paths.exact() {
			t.others = append(t.others, i)
			continue
		}
		for _, path := range r.Matcher.paths {
			t.byPath[string(path)] = append(t.byPath[string(path)], i)
		}
	}
	return t
}

func (t *table) addFields(r *Route) {
	if r.Matcher.taskID != "" {
		t.fields[jsonFormat].add(taskIDPath)
	}
	locators := []*Locator{r.Key, r.Device}
	for _, c := range r.Matcher.conditions {
		locators = append(locators, c.Locator)
	}
	for _, l := range locators {
		if l == nil {
			continue
		}
		for _, path := range l.paths {
			t.fields[path.format].add(path)
		}
	}
}

// preflight returns the first route that might take the request for which a browser asks leave.
func (t *table) preflight(method, path []byte) *Route {
	for _, route := range t.routes {
		if m := route.Matcher; !m.grpc && m.paths.Fit(path) && slices.Contains(m.methods, string(method)) {
			return route
		}
	}
	return nil
}

func (t *table) find(r candidate) *Route {
	a, b := t.byPath[string(r.path())], t.others
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0] < a[0] {
			a, b = b, a
		}
		if route := t.routes[a[0]]; route.Matcher.fits(r) {
			return route
		}
		a = a[1:]
	}
	return nil
}
