package flow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter"
)

// A catalog is the flows at one revision of the records. It does not change.
type catalog struct {
	revision uint64
	stored   map[string][]byte // the records
	tables   files             // those of them that are tables, each once however many flows use it
	flows    []*flow           // in the order of matching
	byID     map[string]*flow
}

// edits are new records for some flows, by id. Nil removes a flow.
type edits map[string]*record

// changes returns what the store must change for the edits, the tables that come and go with them included.
func (c *catalog) changes(e edits) map[string][]byte {
	changes, needed := map[string][]byte{}, files{}
	for id, r := range e {
		if r == nil {
			changes[id] = nil
			continue
		}
		maps.Copy(needed, r.Files)
		if data := r.encode(); !bytes.Equal(data, c.stored[id]) {
			changes[id] = data
		}
	}
	for _, f := range c.flows {
		if _, edited := e[f.id]; edited {
			continue
		}
		if s := f.settings.Load(); s.unreadable {
			maps.Copy(needed, c.tables) // any of them may be its
		} else {
			maps.Copy(needed, s.record.Files)
		}
	}
	for digest, data := range needed {
		if c.tables[digest] == nil {
			changes[tablePrefix+digest] = data
		}
	}
	for digest := range c.tables {
		if needed[digest] == nil {
			changes[tablePrefix+digest] = nil
		}
	}
	return changes
}

// change stores the edits that plan asks for, and follows them. If another replica got there first,
// it asks again. It needs changing held.
func (p *Proxy) change(ctx context.Context, plan func(*catalog) (edits, error)) error {
	for {
		if err := p.refresh(ctx); err != nil {
			return err
		}
		current := p.catalog.Load()
		e, err := plan(current)
		if err != nil {
			return err
		}
		changes := current.changes(e)
		if len(changes) == 0 {
			return nil
		}
		if err := p.store.Swap(ctx, recordSet, current.revision, changes); errors.Is(err, shelf.ErrStale) {
			continue
		} else if err != nil {
			return err
		}
		stored := maps.Clone(current.stored)
		for name, data := range changes {
			if stored[name] = data; data == nil {
				delete(stored, name)
			}
		}
		return p.follow(ctx, stored, current.revision+1)
	}
}

// refresh follows changes that other replicas have made. It needs changing held.
func (p *Proxy) refresh(ctx context.Context) error {
	current := p.catalog.Load()
	stored, revision, err := p.store.Records(ctx, recordSet, current.revision)
	if stored == nil || err != nil {
		return err
	}
	if revision == 0 {
		// Following a store that has lost everything would let all requests through unshaped.
		p.log.Warn("the shelf has lost its data; storing the flows again")
		if p.store.Swap(ctx, recordSet, 0, current.stored) != nil {
			return nil // the next refresh sees how it went
		}
		stored, revision = current.stored, 1
	}
	return p.follow(ctx, stored, revision)
}

// follow makes the running flows match the records, which it keeps. It needs changing held.
func (p *Proxy) follow(ctx context.Context, stored map[string][]byte, revision uint64) error {
	old := p.catalog.Load()
	next, err := p.nextCatalog(ctx, old, stored)
	if err != nil {
		return err
	}
	next.revision = revision
	routes := make([]*sorter.Route, 0, len(next.flows))
	for _, f := range next.flows {
		if s := f.settings.Load(); s.takesRequests() {
			routes = append(routes, s.route)
		}
	}
	p.sorter.SetRoutes(routes)
	p.catalog.Store(next)
	for _, f := range old.flows {
		if next.byID[f.id] == nil {
			p.retire(f)
		}
	}
	return nil
}

// nextCatalog makes the flows that are new in the records, and configures those that have changed.
func (p *Proxy) nextCatalog(ctx context.Context, old *catalog, stored map[string][]byte) (*catalog, error) {
	next := &catalog{stored: stored, tables: files{}, byID: make(map[string]*flow, len(stored))}
	// Beginning with the old order leaves little to sort.
	next.flows = slices.DeleteFunc(slices.Clone(old.flows), func(f *flow) bool { return stored[f.id] == nil })
	for name, data := range stored {
		if digest, isTable := strings.CutPrefix(name, tablePrefix); isTable {
			if kept := old.tables[digest]; kept != nil {
				data = kept // which flows already point to
			}
			next.tables[digest], stored[name] = data, data
		} else if old.byID[name] == nil {
			next.flows = append(next.flows, &flow{id: name, proxy: p, log: p.log.With("flow", name)})
		}
	}
	var changed []*flow
	for _, f := range next.flows {
		next.byID[f.id] = f
		if s := f.settings.Load(); s == nil || !bytes.Equal(s.stored, stored[f.id]) {
			changed = append(changed, f)
		}
	}
	if err := inParallel(len(changed), storeCalls, func(i int) error { return p.configure(ctx, changed[i], next) }); err != nil {
		return nil, err
	}
	slices.SortFunc(next.flows, func(a, b *flow) int {
		return cmp.Or(cmp.Compare(a.settings.Load().record.Order, b.settings.Load().record.Order), strings.Compare(a.id, b.id))
	})
	return next, nil
}

// configure gives f the settings of its record in a catalog, and its shelf if it is new.
func (p *Proxy) configure(ctx context.Context, f *flow, in *catalog) error {
	stored := in.stored[f.id]
	r, err := decodeRecord(stored, in.tables)
	if r.Format > recordFormat {
		return fmt.Errorf("read the stored flow %s: %w", f.id, err) // this build must leave such a shelf alone
	}
	if f.appender == nil {
		if err := f.open(ctx); err != nil {
			return err
		}
	}
	var c *compiled
	if err == nil {
		c, err = p.compileRecord(r)
	}
	if err == nil && c.ID != f.id {
		err = fmt.Errorf("they have the id %s", c.ID)
	}
	if err != nil {
		f.setUnreadable(stored, err)
	} else {
		f.configure(c, r, stored, p.pools.get(c.address))
	}
	return nil
}

func (c *compiler) compileRecord(r record) (*compiled, error) {
	settings, err := r.Flow.withFiles(r.Files.fill)
	if err != nil {
		return nil, err
	}
	if len(settings.Upstream) == 0 { // replicas may have different files, and must agree
		settings.Upstream, settings.UpstreamHost, settings.UpstreamTLS = r.Upstream, r.UpstreamHost, r.UpstreamTLS
	}
	lenient := *c // what was once accepted must still open
	lenient.limits.Expression, lenient.listen = math.MaxInt32, ""
	return lenient.compileFlow(settings, r.presetNotes)
}
