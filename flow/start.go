package flow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/flow/cluster"
	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/internal/parallel"
)

// start stores the file's flows, joins the cluster, and starts dispatching. All that can make it fail
// comes before the first change, so a proxy that fails to start leaves the other replicas' flows as they were.
func (p *Proxy) start(ctx context.Context, fileFlows []*config.Compiled, o Options) error {
	if err := p.storeFirstFile(ctx, fileFlows, o); err != nil {
		return err
	}
	if err := p.node.Join(ctx); err != nil {
		return err
	}
	p.peers.start()
	p.membership.Go(p.runMember)
	if err := p.announceArrival(ctx); err != nil {
		return err
	}

	err := p.supervisor.reconcile(ctx)
	if err == nil && len(p.node.Others()) == 0 {
		err = p.dropStaleTickets(ctx)
	}
	// Trouble with the store is waited out from here on, as it is in a running proxy.
	if err != nil && ctx.Err() == nil {
		p.supervisor.logFailure(err)
	}
	return ctx.Err()
}

func (p *Proxy) storeFirstFile(ctx context.Context, fileFlows []*config.Compiled, o Options) error {
	p.catalog.mu.Lock()
	defer p.catalog.mu.Unlock()
	if err := p.catalog.checkFile(ctx, fileFlows); err != nil {
		return err
	}
	if o.BeforeStart != nil {
		if err := o.BeforeStart(ctx, p.store); err != nil {
			return err
		}
	}
	if o.Fresh {
		if err := p.resetShelves(ctx, fileFlows); err != nil {
			return err
		}
	}
	return p.catalog.storeFile(ctx, p.catalog.compiler(), fileFlows)
}

// runMember runs the supervisor until the proxy stops, and keeps the lease until the last dispatcher has ended.
// It then leaves the cluster, so that the other replicas take over at once.
func (p *Proxy) runMember() {
	dispatchersEnded := make(chan struct{})
	go func() {
		defer close(dispatchersEnded)
		p.supervisor.run()
	}()
	p.node.KeepAlive(p.lifetime, dispatchersEnded, func(changed bool) {
		p.peers.resendUnanswered()
		if changed {
			p.supervisor.wake.Wake()
		}
	})
	if p.node.Leave(p.lifetime) == nil {
		p.peers.announce(p.lifetime)
	}
}

// announceArrival asks the other members to hand over the flows that this replica now owns. A member that does not
// answer may be this proxy before a crash, so the wait ends when such a lease would have run out.
func (p *Proxy) announceArrival(ctx context.Context) error {
	deadline := time.Now().Add(cluster.LeaseTime + cluster.HeartbeatInterval)
	for {
		if allAnswered := p.peers.announce(ctx); allAnswered || time.Now().After(deadline) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// resetShelves starts the numbering of the flows' shelves again, if no stored message would be lost.
func (p *Proxy) resetShelves(ctx context.Context, fileFlows []*config.Compiled) error {
	alone, err := p.node.Alone(ctx)
	if err != nil {
		return err
	}
	if !alone {
		return errors.New("cannot start afresh while other replicas use the shelf")
	}
	received := map[string]uint64{}
	for _, given := range fileFlows {
		f := p.catalog.snapshot().byID[given.ID]
		if f == nil {
			continue
		}
		tail, err := f.shelf.Tail(ctx)
		if err != nil {
			return err
		}
		if tail.Bytes > 0 {
			return fmt.Errorf("cannot start flow %s afresh, because its shelf still holds messages; deliver or purge them first", f.id)
		}
		received[f.id] = tail.Next
	}
	for id, upTo := range received {
		if err := p.store.Remove(ctx, id, upTo); err != nil {
			return err
		}
		if _, err := p.store.Shelf(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// dropStaleTickets abandons the tickets from before a restart at once. Their devices have gone, and if the tickets
// stayed they would fill the round that those devices come back for. Only a lone proxy can know that all are stale.
func (p *Proxy) dropStaleTickets(ctx context.Context) error {
	flows := p.catalog.snapshot().flows
	return parallel.For(len(flows), storeCalls, func(i int) error {
		status, err := p.status(ctx, flows[i], 0)
		if onlyTickets := !status.Empty() && status.ShelvedBytes == 0; err == nil && onlyTickets {
			_, err = p.peers.callDispatcher(ctx, flows[i], request{Op: operation(Flush)})
		}
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
}
