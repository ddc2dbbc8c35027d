package ray

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"
)

// Senders are the workers of one load test: a `deviceflow worker load` on each node that has a CPU.
// What passes between them and the test is the caller's affair.
type Senders struct {
	Peers   []*Peer
	gateway *Gateway
}

// A Peer is the other end of the connection between a load test and one of its senders.
// Many goroutines may send, and one may receive.
type Peer struct {
	// Name tells a sender's node to people.
	Name string
	conn *gobConn
}

// Send writes a value that gob can encode.
func (p *Peer) Send(message any) error {
	p.conn.sending.Lock()
	defer p.conn.sending.Unlock()
	return p.conn.encoder.Encode(message)
}

// Receive reads the next value into what message points to. At the test's end it fails if the sender is silent for 30 seconds.
func (p *Peer) Receive(message any) error { return p.conn.decoder.Decode(message) }

// Close hangs up.
func (p *Peer) Close() error { return p.conn.Close() }

// StartSenders returns once a sender has joined from every node. The caller must close them.
func (c Cluster) StartSenders(ctx context.Context, log *slog.Logger) (*Senders, error) {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return nil, err
	}
	// A head without CPUs is Ray's way to keep work off it.
	nodes = slices.DeleteFunc(nodes, func(n node) bool { return n.Total.CPU == 0 })
	if len(nodes) == 0 {
		return nil, fmt.Errorf("no node of the Ray cluster at %s has a CPU", c)
	}
	g, err := openGateway(c, "load", log)
	if err != nil {
		return nil, err
	}

	joined, failed := make(chan *Peer, len(nodes)), make(chan error, len(nodes))
	for _, n := range nodes {
		name := fmt.Sprintf("%s (%.8s)", n.IP, n.ID)
		spec := jobSpec{command: entrypoint + " load", need: Resources{CPU: min(n.Total.CPU, 1)}, nodeID: n.ID}
		g.working.Go(func() {
			err := g.run(spec, func(conn net.Conn) error {
				joined <- &Peer{Name: name, conn: newGobConn(conn, deadlineReader{conn})}
				<-g.open.Done()
				return nil
			})
			if err != nil {
				failed <- fmt.Errorf("no sender started on the node %s: %w", name, err)
			}
		})
	}

	s := &Senders{gateway: g}
	for len(s.Peers) < len(nodes) {
		select {
		case peer := <-joined:
			s.Peers = append(s.Peers, peer)
			continue
		case err = <-failed:
		case <-ctx.Done():
			err = errors.New("interrupted before every node had a sender")
		}
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close hangs up, and stops the senders' jobs.
func (s *Senders) Close() { s.gateway.Close() }

// JoinTest connects a sender to the load test at a gateway. The caller must close the peer.
func JoinTest(ctx context.Context, gateway, credential string) (*Peer, error) {
	conn, err := (&net.Dialer{Timeout: 15 * time.Second}).DialContext(ctx, "tcp", gateway)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the load test (%w); where it runs, set %s to an address that this node can reach",
			err, CallbackVariable)
	}
	if _, err := conn.Write(greetingLine(credential)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &Peer{conn: newGobConn(conn, conn)}, nil
}
