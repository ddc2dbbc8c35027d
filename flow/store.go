package flow

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/simdc/deviceflow/shelf/embedded"
	"github.com/simdc/deviceflow/shelf/redis"
)

// A sharedStore is a store on a server that other proxies may use too, and whose durability depends
// on how that server is run. The proxy asks the store itself, so one given in [Options] counts too.
type sharedStore interface {
	Audit(context.Context) error
	CheckDurable() error
}

var _ sharedStore = (*redis.Store)(nil)

func (p *Proxy) openStore(ctx context.Context, config Config) (err error) {
	if p.redis == nil {
		p.store, err = embedded.Open(cmp.Or(config.Shelf, DefaultShelf), p.log)
	} else {
		p.store, err = redis.Open(ctx, p.redis, p.log)
	}
	return err
}

// sharesStore reports whether other proxies may take over when this one's lease lapses.
func (p *Proxy) sharesStore() bool {
	_, shared := p.store.(sharedStore)
	return shared
}

// audit says why the store is no place for acknowledged messages, or returns nil.
func (p *Proxy) audit(ctx context.Context) error {
	store, shared := p.store.(sharedStore)
	if !shared {
		return nil
	}
	err := store.Audit(ctx)
	if errors.Is(err, redis.ErrUnsafe) {
		return &ConfigError{err}
	}
	return err
}

// checkStore says why the store cannot take the messages of the present flows, or returns nil.
// Only flows that acknowledge need the store to be durable.
func (p *Proxy) checkStore() error {
	if err := p.store.Check(); err != nil {
		return err
	}
	store, shared := p.store.(sharedStore)
	if !shared {
		return nil
	}
	err := store.CheckDurable()
	acknowledges := func(f *flow) bool { return f.settings.Load().Reply == Ack }
	if err != nil && slices.ContainsFunc(p.catalog.Load().flows, acknowledges) {
		return err
	}
	return nil
}
