package visit

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/sim/load/target"
)

// linkBuffer is the size of a piece that a connection passes to its link, in bytes.
const linkBuffer = 16 << 10

// A roster has the connections of each device that is on a visit, or that keeps them for its next.
type roster struct {
	fleet *fleet
	links *link.Table
	// carrying counts the goroutines that move bytes over links.
	carrying sync.WaitGroup

	mu      sync.Mutex
	present map[uint64]*presence
	closed  bool
}

type presence struct {
	connections *target.Connections
	visits      int
}

func newRoster(f *fleet) *roster {
	return &roster{fleet: f, links: link.NewTable(), present: map[uint64]*presence{}}
}

// arrive returns a device's connections for one visit.
func (r *roster) arrive(device uint64) *target.Connections {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.present[device]
	if p == nil {
		p = &presence{connections: target.DeviceConnections(r.dialer(device))}
		r.present[device] = p
	}
	if r.closed {
		p.connections.Close()
	}
	p.visits++
	return p.connections
}

// leave ends a visit that [roster.arrive] has begun. Unless the device stays, its last visit closes its connections.
func (r *roster) leave(device uint64, stays bool) {
	r.mu.Lock()
	p := r.present[device]
	p.visits--
	gone := p.visits == 0 && !stays
	if gone {
		delete(r.present, device)
	}
	r.mu.Unlock()
	if gone {
		p.connections.Close()
	}
}

// close closes all connections, and those of devices that arrive later.
func (r *roster) close() {
	var closing sync.WaitGroup
	r.mu.Lock()
	r.closed = true
	for _, p := range r.present {
		closing.Go(p.connections.Close)
	}
	r.mu.Unlock()
	closing.Wait()
}

// dialer returns how a device opens its connections. If it has a link, all their bytes cross that, TLS's and the heads too.
func (r *roster) dialer(device uint64) target.Dialer {
	var settings link.Settings
	if r.fleet.hasLinks() {
		_, settings = r.fleet.profileName(device)
	}
	if settings == (link.Settings{}) {
		return new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, hostPort string) (net.Conn, error) {
		select {
		case <-time.After(settings.Latency): // TCP's handshake takes a round trip.
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		socket, err := new(net.Dialer).DialContext(ctx, network, hostPort)
		if err != nil {
			return nil, err
		}
		return r.overLink(socket, r.links.Open(link.Sender{Connection: device}, settings)), nil
	}
}

// overLink returns the device's end of a connection whose bytes cross a link on their way to and from a socket.
func (r *roster) overLink(socket net.Conn, stream *link.Stream) net.Conn {
	near, far := net.Pipe()
	r.carrying.Go(func() {
		carry(&stream.Up, socket, far)
		_ = far.Close()    // The device has closed its end, or the service has.
		_ = socket.Close() // All that could be sent has been.
		stream.Close()
	})
	r.carrying.Go(func() {
		carry(&stream.Down, far, socket)
		_ = far.Close() // The device sees the end of the connection.
	})
	return near
}

// carry copies until either side ends. The device learns of an error when its own end of the connection closes.
func carry(over *link.Transfer, to io.Writer, from io.Reader) {
	_ = link.WriteOver(over, to, func(w io.Writer) error {
		_, err := io.CopyBuffer(w, struct{ io.Reader }{from}, make([]byte, linkBuffer)) // The wrapper hides a socket's WriteTo.
		return err
	})
}
