package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
)

// start stores the file's flows, joins the replicas, and starts dispatching. All that can make it fail
// comes before the first change, so a proxy that fails to start leaves the others' flows as they were.
func (p *Proxy) start(ctx context.Context, file []*compiled, o Options) error {
	if err := p.checkFile(ctx, file); err != nil {
		return err
	}
	if o.BeforeStart != nil {
		if err := o.BeforeStart(ctx, p.store); err != nil {
			return err
		}
	}
	if o.Fresh {
		if err := p.startAfresh(ctx, file); err != nil {
			return err
		}
	}
	if err := p.storeFile(ctx, p.compiler, file); err != nil {
		return err
	}
	return p.join(ctx)
}

// join fails only if ctx ends. It waits out trouble with the store, as a running proxy would.
func (p *Proxy) join(ctx context.Context) error {
	for _, err := p.renew(ctx, leaseTime); err != nil; _, err = p.renew(ctx, leaseTime) {
		if err := pause(ctx, beat); err != nil { // the store has logged why
			return err
		}
	}
	changed, stopped := notify.New(), make(chan struct{})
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
	err := p.tendFlows(ctx)
	if err == nil && len(p.lease.current.Load().living) == 1 {
		err = p.abandonGhosts(ctx)
	}
	if err != nil && ctx.Err() == nil {
		p.log.Error("cannot look after the flows; trying again", "error", err)
	}
	return ctx.Err()
}

// checkFile reads the stored flows, and checks that the store suits those that will run. It changes nothing.
func (p *Proxy) checkFile(ctx context.Context, file []*compiled) error {
	if err := p.refresh(ctx); err != nil {
		return err
	}
	acks := slices.ContainsFunc(file, func(c *compiled) bool { return c.Reply == Ack }) ||
		slices.ContainsFunc(p.catalog.Load().flows, func(f *flow) bool {
			s := f.settings.Load()
			return s.Reply == Ack && s.takesRequests() && (!s.record.FromFile || len(file) == 0)
		})
	if acks {
		return p.audit(ctx)
	}
	return nil
}

// storeFile lets a file's flows win. A file that has none changes none, but for this: the flows from the
// API follow its upstream, if no other replica runs them.
func (p *Proxy) storeFile(ctx context.Context, shared *compiler, file []*compiled) error {
	defer runtime.KeepAlive(file) // so that following the records finds their curves and tables made
	if len(file) > 0 {
		return p.change(ctx, func(c *catalog) (edits, error) { return p.fileEdits(ctx, c, shared, file) })
	}
	if stored := len(p.catalog.Load().flows); stored > 0 {
		p.log.Info("no flows are given, so the stored ones stay", "flows", stored)
	}
	alone, err := p.alone(ctx)
	if err != nil {
		return err
	}
	return p.change(ctx, func(c *catalog) (edits, error) {
		e := p.inheritEdits(c, shared)
		if !alone && len(e) > 0 {
			p.log.Warn("other replicas are running, so the stored flows keep their upstreams; " +
				"this one's is only for requests that pass through")
			return nil, nil
		}
		return e, nil
	})
}

// alone reports whether no other proxy uses the store.
func (p *Proxy) alone(ctx context.Context) (bool, error) {
	if t := p.lease.current.Load(); t != nil {
		return len(t.living) <= 1, nil
	}
	living, err := p.store.Heartbeat(ctx, p.holder, 0)
	return err == nil && len(living) == 0, err
}

// startAfresh starts the numbering of the flows' shelves again, if no stored message would be lost.
func (p *Proxy) startAfresh(ctx context.Context, flows []*compiled) error {
	if alone, err := p.alone(ctx); !alone {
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
		status, err := p.status(ctx, flows[i], nil)
		if err == nil && !status.Empty() && status.ShelvedBytes == 0 { // all that it holds are tickets
			_, err = p.ask(ctx, flows[i], question{Op: op(Flush)})
		}
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
}
