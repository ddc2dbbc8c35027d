package flow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/internal/parallel"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf"
)

// A catalog keeps this replica's flows equal to the records in the store, which all replicas share.
// Every change is stored first, and then applied in the same way as a change by another replica.
type catalog struct {
	*services

	// mu is held to change the flows or their dispatchers, and so across calls to the store. Readers do not take
	// it: they use snapshot and compiler. All other methods need it held, unless they say that they lock.
	mu             sync.Mutex
	latest         atomic.Pointer[snapshot]
	latestCompiler atomic.Pointer[config.Compiler]
	// fileIDs has the ids of the flows in the last flow file that was stored. It is nil before the first.
	fileIDs atomic.Pointer[map[string]bool]
}

func newCatalog(s *services, compiler *config.Compiler) *catalog {
	c := &catalog{services: s}
	c.latest.Store(&snapshot{records: map[string][]byte{}})
	c.setCompiler(compiler)
	return c
}

// snapshot returns the flows as this replica last saw them, and never waits. A replica that changes a flow asks the
// others to refresh before it reports success, and each refreshes at every heartbeat too.
func (c *catalog) snapshot() *snapshot { return c.latest.Load() }

// compiler returns the settings that the flows share, as of the last flow file that was loaded. It never waits.
func (c *catalog) compiler() *config.Compiler { return c.latestCompiler.Load() }

// setCompiler puts the shared settings of a flow file in force.
func (c *catalog) setCompiler(compiler *config.Compiler) {
	c.latestCompiler.Store(compiler)
	if compiler.Upstream.Hosts == "" {
		c.sorter.SetUpstream(nil)
	} else {
		c.sorter.SetUpstream(c.pools.get(compiler.Upstream))
	}
}

// findStored returns a flow as the store has it now, for a caller that is about to act on it. It locks.
func (c *catalog) findStored(ctx context.Context, id string) (*runningFlow, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(ctx); err != nil {
		return nil, err
	}
	return c.snapshot().find(id)
}

// update stores the edits that plan makes to the latest snapshot, and applies them.
// If another replica changes the records first, it calls plan again.
func (c *catalog) update(ctx context.Context, plan func(*snapshot) (edits, error)) error {
	for {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		current := c.snapshot()
		e, err := plan(current)
		if err != nil {
			return err
		}
		changes := current.changesFor(e)
		if len(changes) == 0 {
			return nil
		}
		err = c.store.Swap(ctx, recordSet, current.revision, changes)
		if errors.Is(err, shelf.ErrStale) {
			continue
		}
		if err != nil {
			return err
		}
		return c.apply(ctx, current.recordsAfter(changes), current.revision+1)
	}
}

// A removal names a flow that is to go, unless its shelf has received more than upTo messages.
type removal struct {
	id   string
	upTo uint64
}

// remove deletes some flows' shelves, and then their records in one update. One flow's error does not hold up the rest.
func (c *catalog) remove(ctx context.Context, flows ...removal) error {
	ctx = context.WithoutCancel(ctx) // Half a removal would leave a flow that refuses everything.
	errs := make([]error, len(flows))
	_ = parallel.For(len(flows), storeCalls, func(i int) error {
		errs[i] = c.store.Remove(ctx, flows[i].id, flows[i].upTo)
		return nil
	})
	removed := edits{}
	for i, f := range flows {
		if errs[i] == nil {
			removed[f.id] = nil
		}
	}
	return cmp.Or(append(errs, c.update(ctx, func(*snapshot) (edits, error) { return removed, nil }))...)
}

// refresh applies the changes that other replicas have made.
func (c *catalog) refresh(ctx context.Context) error {
	current := c.snapshot()
	records, revision, err := c.store.Records(ctx, recordSet, current.revision)
	if unchanged := records == nil; unchanged || err != nil {
		return err
	}
	if revision != 0 {
		return c.apply(ctx, records, revision)
	}
	// The store has lost everything. To apply that would let all requests through unshaped.
	c.log.Warn("the shelf has lost its data; storing the flows again")
	if c.store.Swap(ctx, recordSet, 0, current.records) != nil {
		return nil // Another replica may have been first. The next refresh shows that.
	}
	return c.apply(ctx, current.records, 1)
}

// apply makes the running flows and the sorter's routes match the records, of which it takes ownership.
func (c *catalog) apply(ctx context.Context, records map[string][]byte, revision uint64) error {
	old := c.snapshot()
	next := c.nextSnapshot(old, records, revision)
	if err := c.configureChanged(ctx, next); err != nil {
		return err
	}
	slices.SortFunc(next.flows, func(a, b *runningFlow) int {
		return cmp.Or(cmp.Compare(a.settings().record.Position, b.settings().record.Position), strings.Compare(a.id, b.id))
	})
	c.sorter.SetRoutes(next.routes())
	c.latest.Store(next)
	for _, f := range old.flows {
		if next.byID[f.id] == nil {
			f.close()
		}
	}
	return nil
}

// nextSnapshot returns a snapshot with a flow for each record. Its new flows have no settings yet, and it is not sorted.
func (c *catalog) nextSnapshot(old *snapshot, records map[string][]byte, revision uint64) *snapshot {
	next := &snapshot{revision: revision, records: records, files: config.Files{}, byID: make(map[string]*runningFlow, len(records))}
	// Beginning with the old order leaves little to sort.
	next.flows = slices.DeleteFunc(slices.Clone(old.flows), func(f *runningFlow) bool { return records[f.id] == nil })
	for name, data := range records {
		digest, isFile := strings.CutPrefix(name, filePrefix)
		switch {
		case isFile && old.files[digest] != nil:
			// Flows already point to the old copy, so keeping the new one too would double the memory.
			next.files[digest] = old.files[digest]
			records[name] = old.files[digest]
		case isFile:
			next.files[digest] = data
		case old.byID[name] == nil:
			next.flows = append(next.flows, &runningFlow{id: name, services: c.services, log: c.log.With("flow", name)})
		}
	}
	for _, f := range next.flows {
		next.byID[f.id] = f
	}
	return next
}

// configureChanged configures the flows of a snapshot that are new, or whose records have changed.
func (c *catalog) configureChanged(ctx context.Context, next *snapshot) error {
	var changed []*runningFlow
	for _, f := range next.flows {
		if s := f.settings(); s == nil || !bytes.Equal(s.encoded, next.records[f.id]) {
			changed = append(changed, f)
		}
	}
	return parallel.For(len(changed), storeCalls, func(i int) error { return c.configure(ctx, changed[i], next) })
}

// configure gives a flow the settings of its record, and its shelf if it is new. A damaged record stops only that flow.
func (c *catalog) configure(ctx context.Context, f *runningFlow, next *snapshot) error {
	encoded := next.records[f.id]
	r, damage := decodeRecord(encoded, next.files)
	if r.Format > recordFormat {
		// A later version wrote this store, so this one must leave all of it alone.
		return fmt.Errorf("read the stored flow %s: %w", f.id, damage)
	}
	if f.appender == nil {
		if err := f.openShelf(ctx); err != nil {
			return err
		}
	}
	var compiled *config.Compiled
	if damage == nil {
		compiled, damage = r.compile(c.compiler(), f.id)
	}
	if damage != nil {
		f.setUnreadable(encoded, damage)
	} else {
		f.configure(compiled, r, encoded)
	}
	return nil
}

// prunePools closes the pools of upstreams that no flow has any more. It locks.
func (c *catalog) prunePools() {
	c.mu.Lock()
	defer c.mu.Unlock()
	wanted := map[upstream.Address]bool{c.compiler().Upstream: true}
	for _, f := range c.snapshot().flows {
		wanted[f.settings().Address] = true
	}
	c.pools.prune(wanted)
}
