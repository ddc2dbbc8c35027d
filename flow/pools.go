package flow

import (
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
)

// pruneGap is how often pools are looked over. One is closed when two looks in a row find it unused, which
// gives a request that has just picked it time to begin.
const pruneGap = 30 * time.Second

// pools has one pool of connections for each upstream. It is safe for concurrent use.
type pools struct {
	files *wire.Budget

	mu     sync.Mutex
	all    map[upstream.Address]*upstream.Pool
	unused map[upstream.Address]bool // at the last look
}

func newPools(files *wire.Budget) *pools {
	return &pools{files: files, all: map[upstream.Address]*upstream.Pool{}}
}

func (p *pools) get(a upstream.Address) *upstream.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all[a] == nil {
		p.all[a] = upstream.NewPool(a, p.files)
	}
	delete(p.unused, a)
	return p.all[a]
}

// prune closes the pools that have been idle and not wanted, both now and at the last call.
func (p *pools) prune(wanted map[upstream.Address]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unused := map[upstream.Address]bool{}
	for address, pool := range p.all {
		switch {
		case wanted[address] || !pool.Idle():
		case p.unused[address]:
			pool.Close()
			delete(p.all, address)
		default:
			unused[address] = true
		}
	}
	p.unused = unused
}

func (p *pools) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pool := range p.all {
		pool.Close()
	}
}

func (p *Proxy) prunePools() {
	p.changing.Lock()
	defer p.changing.Unlock()
	wanted := map[upstream.Address]bool{p.latest().upstream: true}
	for _, f := range p.catalog.Load().flows {
		wanted[f.settings.Load().address] = true
	}
	p.pools.prune(wanted)
}
