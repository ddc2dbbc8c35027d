package flow

import (
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
)

// pruneInterval is how often the pools are pruned. A pool is closed when two prunes in a row find it unused,
// which gives a request that has just picked it time to begin.
const pruneInterval = 30 * time.Second

// pools has one pool of connections for each upstream. It is safe for concurrent use.
type pools struct {
	descriptors *wire.Budget

	mu  sync.Mutex
	all map[upstream.Address]*upstream.Pool
	// unused has the pools that the last prune found unused.
	unused map[upstream.Address]bool
}

func newPools(descriptors *wire.Budget) *pools {
	return &pools{descriptors: descriptors, all: map[upstream.Address]*upstream.Pool{}}
}

// get returns the pool of an upstream, and makes it if there is none.
func (p *pools) get(a upstream.Address) *upstream.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all[a] == nil {
		p.all[a] = upstream.NewPool(a, p.descriptors)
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
		if wanted[address] || !pool.Idle() {
			continue
		}
		if p.unused[address] {
			pool.Close()
			delete(p.all, address)
		} else {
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
