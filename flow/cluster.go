package flow

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Cluster is a proxy's view of the replicas that share its store, for work that they divide
// between them besides flows. It is good until the proxy is closed.
type Cluster struct {
	shelf.Store // for its records and its clock; the proxy owns the rest
	proxy       *Proxy
}

// Cluster returns p's.
func (p *Proxy) Cluster() Cluster { return Cluster{p.store, p} }

// Self names this replica.
func (c Cluster) Self() shelf.ReplicaID { return c.proxy.holder }

// Leased reports whether the others still count this replica among the living.
func (c Cluster) Leased() bool {
	return !c.proxy.sharesStore() || time.Now().Before(c.proxy.lease.current.Load().expires)
}

// Gone reports whether a replica has been seen without a lease since a time by the store's clock.
func (c Cluster) Gone(h shelf.ReplicaID, since time.Time) bool {
	t := c.proxy.lease.current.Load()
	return !slices.Contains(t.living, h) && (!c.proxy.sharesStore() || since.Before(t.asOf))
}
