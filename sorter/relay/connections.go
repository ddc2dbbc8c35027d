package relay

import (
	"fmt"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/link"
)

// OpenLink is for a connection that carries no requests, and belongs to the device with this id. If the id is empty, the
// connection is its own sender. OpenLink returns the sender's name, and a stream on its link, or nil if it has no link.
func (r *Relay) OpenLink(id []byte) (name []byte, _ *link.Stream) {
	var settings link.Settings
	sender := link.Sender{Device: string(id)}
	name = id
	switch {
	case len(id) == 0:
		sender.Connection = r.lastConnection.Add(1)
		name = r.numberedName("connection", sender.Connection)
		if r.Network != nil {
			settings = r.Network.Connection()
		}
	case r.Network != nil:
		name, settings = r.Network.Device(id)
	}
	if settings == (link.Settings{}) {
		return name, nil
	}
	return name, r.Links.Open(sender, settings)
}

// numberedName names a sender that has no id. Draws follow names, so the name is the same in each run of a lone replica, and
// differs between replicas.
func (r *Relay) numberedName(kind string, number uint64) []byte {
	name := fmt.Appendf(nil, "%s-%d", kind, number)
	if r.HasPeers != nil && r.HasPeers() {
		name = fmt.Appendf(name, "@%x", r.Replica)
	}
	return name
}

// CountPassed counts n messages or connections that no flow has taken, and returns the counter for their bytes.
func (r *Relay) CountPassed(method string, path []byte, n int64) *atomic.Int64 {
	r.passed.Add(uint64(n))
	return r.PassedPaths.AddMany([]byte(method), path, false, n)
}
