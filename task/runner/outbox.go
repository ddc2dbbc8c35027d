package runner

import (
	"context"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/agenda"
	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/sim/fleet"
)

// An outbox holds devices' messages on the real clock, until their compute times and links let them reach the proxy.
// It is safe for concurrent use.
type outbox struct {
	now     func() time.Duration
	changed notify.Signal

	mu      sync.Mutex
	waiting agenda.Agenda[heldMessage]
	closed  bool
}

type heldMessage struct {
	turn    *turn
	message *fleet.Message
}

func (o *outbox) add(at time.Duration, t *turn, m *fleet.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting.Add(at, heldMessage{t, m})
	o.changed.Wake()
}

// close says that nothing more will be added.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.changed.Wake()
}

// run sends each message at its time, until the outbox is closed and empty.
func (o *outbox) run(ctx context.Context, send func(*turn, *fleet.Message) error) error {
	for {
		due, wait, over := o.next()
		if over {
			return nil
		}
		if due.message != nil {
			if err := send(due.turn, due.message); err != nil {
				return err
			}
			continue
		}
		select {
		case <-time.After(wait):
		case <-o.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// next takes a message that is due. If there is none, it says how long to wait for one, or that none will come.
func (o *outbox) next() (due heldMessage, wait time.Duration, over bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if wait = o.waiting.Next() - o.now(); wait <= 0 {
		_, due = o.waiting.Take()
		return due, 0, false
	}
	return due, wait, o.closed && o.waiting.Len() == 0
}
