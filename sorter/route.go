package sorter

import (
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
	Load        *Load // outlives the route, so that a change of settings keeps the counts

	// Hold keeps the device waiting for the upstream's answer. The fields below apply only then.
	Hold         bool
	Upstream     *upstream.Pool
	DropStatus   int           // an HTTP status, a gRPC code, or Reset
	MaxHold      time.Duration // zero for no limit
	MaxHeld      int
	MaxHeldBytes int64
}

// Reset as a DropStatus breaks off the request with no answer.
const Reset = -1

// A Load counts a flow's requests in this process.
type Load struct{ requests, forwarding, uploading, bytes atomic.Int64 }

// Requests returns how many requests are held.
func (l *Load) Requests() int64 { return l.requests.Load() }

// A table finds the first route that fits a request. Routes with an exact path are indexed by it,
// so thousands of them cost no more than one.
type table struct {
	routes []*Route
	byPath map[string][]int // ascending indexes into routes
	others []int
}

func newTable(routes []*Route) *table {
	t := &table{routes: routes, byPath: map[string][]int{}}
	for i, r := range routes {
		if path := r.Matcher.path; path.exact() {
			t.byPath[string(path)] = append(t.byPath[string(path)], i)
		} else {
			t.others = append(t.others, i)
		}
	}
	return t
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
