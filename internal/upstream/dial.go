package upstream

import (
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// Dial opens a connection for a protocol that the pool does not know. The connection is the caller's, to be read with
// [wire.Conn.Receive], and has this time-out for each read and write.
// The function release gives its file back to the budget.
func (p *Pool) Dial(timeout time.Duration) (_ *wire.Conn, release func(), err error) {
	waitForFiles := func() bool { return false }
	conn, err := connect(p, p.candidates(), waitForFiles, func(e *endpoint) (*wire.Conn, error) {
		socket, giveBack, err := p.dial(e.hostPort, 0, "")
		if err != nil {
			return nil, err
		}
		release = giveBack
		conn := wire.NewReceivingConn(socket)
		conn.ReadTimeout, conn.WriteTimeout = timeout, timeout
		return conn, nil
	})
	return conn, release, err
}

// Address returns where the pool's upstream listens.
func (p *Pool) Address() Address { return p.address }
