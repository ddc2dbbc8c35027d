package load

import (
	"context"
	"encoding/gob"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/simdc/deviceflow/sim/load/visit"
)

// A PlayFunc stands in for the sending of a run.
type PlayFunc func(run *visit.Run, start time.Time, record func(*visit.Result))

type playerOf struct {
	play PlayFunc
	run  *visit.Run
}

func (p playerOf) Play(_ context.Context, start time.Time, record func(*visit.Result)) (visit.Ending, error) {
	p.play(p.run, start, record)
	return visit.Ending{}, nil
}

// PlayWith has play carry out the test's runs.
func (t *Test) PlayWith(play PlayFunc) {
	t.delegate = func(_ visit.Plan, run *visit.Run) (player, error) { return playerOf{play, run}, nil }
}

// A pipePeer is one end of a connection within the process.
type pipePeer struct {
	net.Conn
	sending sync.Mutex
	encoder *gob.Encoder
	decoder *gob.Decoder
}

func newPipePeer(conn net.Conn) *pipePeer {
	return &pipePeer{Conn: conn, encoder: gob.NewEncoder(conn), decoder: gob.NewDecoder(conn)}
}

func (p *pipePeer) Send(message any) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	return p.encoder.Encode(message)
}

func (p *pipePeer) Receive(message any) error { return p.decoder.Decode(message) }

// ShareAmong has the test played by a sender in this process for each context, until that ends. The result waits for them.
func (t *Test) ShareAmong(senders ...context.Context) (wait func()) {
	c := new(cluster)
	var running sync.WaitGroup
	for i, ctx := range senders {
		near, far := net.Pipe()
		c.senders = append(c.senders, sender{peer: newPipePeer(near), node: fmt.Sprint(i)})
		running.Go(func() { _ = serve(ctx, newPipePeer(far)) })
	}
	t.delegate = c.prepare
	return func() {
		for _, s := range c.senders {
			_ = s.Close()
		}
		running.Wait()
	}
}
