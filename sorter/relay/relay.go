// Package relay is the life of a request, written once for all protocols. It finds the request's flow, and then
// passes the request through, shelves and acknowledges it, or holds it in the gate and forwards or drops it.
// A protocol's adapter fills in a [Request], and does the reading and writing as its [Device].
//
// It serves the deviceflow command, and its names may change in any release.
package relay

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/recording"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/internal/spool"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/passed"
	"github.com/simdc/deviceflow/sorter/pump"
)

// Options are the settings that stay fixed while the process runs.
type Options struct {
	Replica shelf.ReplicaID
	// HasPeers reports whether other replicas are running. It may be nil.
	HasPeers func() bool
	// TLS secures the devices' connections. It may be nil.
	TLS *tls.Config
	Log *slog.Logger
	// Forwarded adds X-Forwarded-For and X-Forwarded-Proto to every request.
	Forwarded bool
	// Recording, if set, gets every request but those that open a WebSocket.
	Recording *recording.Writer
	// Network is nil if senders have neither links nor profiles.
	Network Network
	// Device is the field that names the device of a request which passes through. It may be nil.
	Device *match.Locator

	MaxBody int64 // bytes
	MaxHead int   // bytes
	// ReadTimeout bounds the wait for a whole head, and for each part of a body.
	ReadTimeout time.Duration
	// IdleTimeout bounds the wait between requests, and the wait for a device to take more of an answer.
	IdleTimeout time.Duration
	// UpstreamTimeout bounds the wait for the upstream to take each part of a request.
	UpstreamTimeout time.Duration

	// Files is the budget of open files, which the upstream pools share.
	Files *wire.Budget
	// MaxSpooled bounds the bytes of the large bodies that are being searched for a field.
	MaxSpooled int64
	// MaxStream and MaxBuffered bound the bytes of the messages inside connections, as in [pump.Options].
	MaxStream, MaxBuffered int64

	// Displaced is called with a ticket, held here or elsewhere, whose place a retry has taken.
	Displaced func(shelf.Origin)
	// Refused is called with the status of each request that the proxy itself refuses.
	Refused func(status int)
}

// LogInterval is the least time between two log lines about one kind of failure. It keeps the log readable when every
// request fails.
const LogInterval = 10 * time.Second

// A Relay is what all the requests of a process share.
type Relay struct {
	Options
	Gate *gate.Gate
	// Pump holds the messages inside connections.
	Pump *pump.Pump
	// PassedPaths counts the requests that no flow took, by path.
	PassedPaths passed.Table
	// Links are the senders' links.
	Links *link.Table
	// weights has a link for each sender whose weights are being charged to a flow's bandwidth.
	weights *link.Table

	routes atomic.Pointer[routeTable]
	passTo atomic.Pointer[upstream.Pool]
	space  spool.Space

	lastConnection atomic.Uint64 // a serial number
	lastStream     atomic.Uint64 // numbers the streams that name no device
	passing        atomic.Int64  // requests that are passing through now
	passed         atomic.Uint64
	closing        atomic.Bool
	calls          sync.WaitGroup // counts the calls from Init until their release
	unshapedCalls  sync.Once

	storeErrors, upstreamErrors, protocolErrors, searchErrors, limitErrors, streamErrors, serverFirstCalls rate.Sometimes
}

// New returns a relay that has no routes yet.
func New(o Options) *Relay {
	r := &Relay{Options: o, Gate: gate.New(o.Displaced), space: spool.Space{Files: o.Files, MaxSpooled: o.MaxSpooled}}
	r.Links, r.weights = link.NewTable(), link.NewTable()
	for _, limiter := range []*rate.Sometimes{
		&r.storeErrors, &r.upstreamErrors, &r.protocolErrors, &r.searchErrors, &r.limitErrors, &r.streamErrors, &r.serverFirstCalls,
	} {
		limiter.Interval = LogInterval
	}
	r.Pump = pump.New(pump.Options{
		Gate:        r.Gate,
		Replica:     o.Replica,
		Log:         o.Log,
		LogInterval: LogInterval,
		NameOf:      r.nameOf,
		MaxStream:   o.MaxStream,
		MaxBuffered: o.MaxBuffered,
	})
	r.SetRoutes(nil)
	return r
}

// nameOf returns the name that stands for the device with this id.
func (r *Relay) nameOf(id []byte) []byte {
	if r.Network == nil {
		return id
	}
	name, _ := r.Network.Device(id)
	return name
}

// SetRoutes replaces the routes. The first route that fits a request takes it.
// Requests that are held already go to their flow's new upstream.
func (r *Relay) SetRoutes(routes []*Route) {
	var messages []*pump.Route
	for _, route := range routes {
		if route.Messages != nil {
			messages = append(messages, route.Messages)
		}
		old := route.State.route.Swap(route)
		if old != nil && old != route && old.Matcher.String() != route.Matcher.String() {
			route.State.SetTaken(false)
		}
	}
	r.Pump.SetRoutes(messages)
	r.routes.Store(newRouteTable(routes))
}

// SetUpstream says where the requests go that no flow takes. While it is nil, they get 404.
func (r *Relay) SetUpstream(to *upstream.Pool) { r.passTo.Store(to) }

// Passed counts the requests that no flow took and the upstream answered.
func (r *Relay) Passed() uint64 { return r.passed.Load() }

// BeginClosing breaks off searches of bodies, and tells the adapters to keep no connection for another request.
func (r *Relay) BeginClosing() { r.closing.Store(true) }

// StopLinks breaks off the requests that wait for a link or a bandwidth.
func (r *Relay) StopLinks() {
	r.Links.Stop()
	r.weights.Stop()
}

// Closing reports whether BeginClosing has been called.
func (r *Relay) Closing() bool { return r.closing.Load() }
