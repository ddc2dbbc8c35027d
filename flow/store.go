package flow

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/simdc/deviceflow/shelf/embedded"
	"github.com/simdc/deviceflow/shelf/redis"
)

func (p *Proxy) openStore(ctx context.Context, config Config) (err error) {
	if p.redis == nil {
		p.store, err = embedded.Open(cmp.Or(config.Shelf, DefaultShelf), p.log)
		return err
	}
	store, err := redis.Open(ctx, p.redis, p.log)
	p.store = store
	if !p.redis.AcceptLoss {
		p.audit = func(ctx context.Context) error { return p.auditRedis(ctx, store) }
	}
	return err
}

func (p *Proxy) auditRedis(ctx context.Context, store *redis.Store) error {
	wrong, unknown, err := store.Audit(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("ask %v for its settings: %w", p.redis, err)
	case len(wrong) > 0:
		return &ConfigError{fmt.Errorf("%v can lose acknowledged messages, so it is refused for `reply: ack`. Set `%s` in redis.conf, or add accept_loss=true to the query of the shelf's URL",
			p.redis, strings.Join(wrong, "`, `"))}
	case len(unknown) > 0:
		p.log.Warn("Redis will not say whether it keeps acknowledged messages safe; check that it has these settings", "settings", strings.Join(unknown, ", "))
	}
	return nil
}
