package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/bell"
)

// start stores the file's flows, joins the replicas, and starts dispatching.
func (p *Proxy) start(ctx context.Context, file []*compiled, fresh bool) error {
	if err := p.storeFile(ctx, file, fresh); err != nil {
		return err
	}
	if _, err := p.renew(ctx, leaseTime); err != nil {
		return err
	}
	changed, stopped := bell.New(), make(chan struct{})
	p.left = make(chan struct{})
	p.background.Go(func() { p.mail.Run(p.open) })
	p.background.Go(func() { p.keepLease(changed, stopped) })
	p.background.Go(func() { p.keepTending(changed, stopped) })

	// One that does not answer may be this proxy before a crash, whose lease has yet to run out.
	for giveUp := time.Now().Add(leaseTime + beat); !p.announce(ctx) && time.Now().Before(giveUp); {
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if err := p.tendFlows(ctx); err != nil || len(p.lease.current.Load().living) > 1 {
		return err
	}
	return p.abandonGhosts(ctx)
}

func (p *Proxy) storeFile(ctx context.Context, file []*compiled, fresh bool) error {
	defer runtime.KeepAlive(file) // so that following the records finds their curves and tables made
	if err := p.refresh(ctx); err != nil {
		return err
	}
	acks := slices.ContainsFunc(file, func(c *compiled) bool { return c.Reply == Ack }) ||
		slices.ContainsFunc(p.catalog.Load().flows, func(f *flow) bool {
			s := f.settings.Load()
			return s.Reply == Ack && !s.record.FromFile
		})
	if acks {
		if err := p.audit(ctx); err != nil {
			return err
		}
	}
	if fresh {
		if err := p.startAfresh(ctx, file); err != nil {
			return err
		}
	}
	return p.change(ctx, func(c *catalog) (edits, error) { return c.fileEdits(ctx, file) })
}

// startAfresh starts the numbering of the flows' shelves again, if no stored message would be lost.
func (p *Proxy) startAfresh(ctx context.Context, flows []*compiled) error {
	if living, err := p.store.Heartbeat(ctx, p.holder, 0); err != nil || len(living) > 0 {
		return cmp.Or(err, errors.New("cannot start afresh while other replicas use the shelf"))
	}
	received := map[string]uint64{}
	for _, settings := range flows {
		f := p.catalog.Load().byID[settings.ID]
		if f == nil {
			continue
		}
		tail, err := f.shelf.Tail(ctx)
		if err != nil {
			return err
		}
		received[f.id] = tail.Next
		if tail.Bytes > 0 {
			return fmt.Errorf("cannot start flow %s afresh, because its shelf still holds messages; deliver or purge them first", f.id)
		}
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

// abandonGhosts settles tickets from before a restart at once. Their devices have gone, and if they
// stayed they would fill the round that those devices come back for. Only a lone proxy can know that.
func (p *Proxy) abandonGhosts(ctx context.Context) error {
	flows := p.catalog.Load().flows
	return inParallel(len(flows), storeCalls, func(i int) error {
		status, err := p.status(ctx, flows[i])
		if err == nil && !status.Empty() && status.ShelvedBytes == 0 { // all that it holds are tickets
			_, err = p.ask(ctx, flows[i], question{Op: op(Flush)})
		}
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
}
