package flow

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter"
)

const (
	recordSet    = "flows"
	recordFormat = 2 // added files; format 1 is read as it is
)

// A record is a flow as the store keeps it. The store's records are the truth, and a proxy follows them.
type record struct {
	Format   int  `json:"format"`
	Flow     Flow `json:"flow"`
	Order    int  `json:"order"`               // of matching; the file's flows are below zero
	FromFile bool `json:"from_file,omitempty"` // and not changed through the API since
	Draining bool `json:"draining,omitempty"`  // no longer in the file

	// The upstream that the flow had when it was stored, for use once the file no longer gives it one.
	Upstream     URLs        `json:"upstream"`
	UpstreamHost string      `json:"upstream_host,omitempty"`
	UpstreamTLS  UpstreamTLS `json:"upstream_tls,omitzero"`

	Advice string `json:"advice,omitempty"` // of its preset
	Files  files  `json:"files,omitempty"`
}

func newRecord(c *compiled) record {
	a := c.address
	return record{
		Format: recordFormat, Flow: c.given, Upstream: a.URLs(), UpstreamHost: a.Host, UpstreamTLS: a.TLS,
		Advice: c.advice, Files: filesOf(c.Strategy),
	}
}

func (r record) encode() []byte {
	data, _ := json.Marshal(r) // a flow that compiled has no NaN, the only thing JSON refuses
	return data
}

func decodeRecord(id string, data []byte) (r record, err error) {
	if err = json.Unmarshal(data, &r); err == nil && (r.Format < 1 || r.Format > recordFormat) {
		err = fmt.Errorf("it has format %d, and this version reads up to %d", r.Format, recordFormat)
	}
	if err != nil {
		return r, fmt.Errorf("read the stored flow %s: %w", id, err)
	}
	return r, nil
}

// A catalog is the flows at one revision of the records. It does not change.
type catalog struct {
	revision uint64
	flows    []*flow // in the order of matching
	byID     map[string]*flow
}

func (c *catalog) records() map[string][]byte {
	records := make(map[string][]byte, len(c.flows))
	for _, f := range c.flows {
		records[f.id] = f.settings.Load().stored
	}
	return records
}

// fileChanges returns what must change in the stored records so that the file wins.
func (c *catalog) fileChanges(ctx context.Context, file []*compiled) (map[string][]byte, error) {
	changes, stored := map[string][]byte{}, c.records()
	named := map[string]bool{}
	for _, f := range file {
		named[f.ID] = true
	}
	for i, f := range slices.DeleteFunc(slices.Clone(c.flows), func(f *flow) bool { return named[f.id] }) {
		// Whatever the file does not name comes after all that it does.
		r := f.settings.Load().record
		r.Draining = r.FromFile
		r.Order = i
		changes[f.id] = r.encode()
	}
	for i, f := range file {
		r := newRecord(f)
		r.Order, r.FromFile = i-len(file), true
		if err := c.byID[f.ID].keepFiles(ctx, &r); err != nil {
			return nil, err
		}
		changes[f.ID] = r.encode()
	}
	maps.DeleteFunc(changes, func(id string, data []byte) bool { return bytes.Equal(data, stored[id]) })
	return changes, nil
}

// change stores the changes that plan asks for, and follows them. If another replica got there first,
// it asks again. It needs changing held.
func (p *Proxy) change(ctx context.Context, known strategies, plan func(*catalog) (map[string][]byte, error)) error {
	for {
		if err := p.refresh(ctx, known); err != nil {
			return err
		}
		current := p.catalog.Load()
		changes, err := plan(current)
		if err != nil || len(changes) == 0 {
			return err
		}
		if err := p.store.Swap(ctx, recordSet, current.revision, changes); errors.Is(err, shelf.ErrStale) {
			continue
		} else if err != nil {
			return err
		}
		stored := current.records()
		maps.Copy(stored, changes)
		return p.follow(ctx, stored, current.revision+1, known)
	}
}

// refresh follows changes that other replicas have made. It needs changing held.
func (p *Proxy) refresh(ctx context.Context, known strategies) error {
	current := p.catalog.Load()
	stored, revision, err := p.store.Records(ctx, recordSet, current.revision)
	if stored == nil {
		return err
	}
	if revision == 0 {
		// Following a store that has lost everything would let all requests through unshaped.
		p.log.Warn("the shelf has lost its data; storing the flows again")
		stored = current.records()
		if p.store.Swap(ctx, recordSet, 0, stored) != nil {
			return nil // the next refresh sees how it went
		}
		revision = 1
	}
	return p.follow(ctx, stored, revision, known)
}

// follow makes the running flows match the records. It needs changing held.
func (p *Proxy) follow(ctx context.Context, stored map[string][]byte, revision uint64, known strategies) error {
	old, next := p.catalog.Load(), &catalog{revision: revision, byID: map[string]*flow{}}
	for id, data := range stored {
		if data == nil {
			continue
		}
		f := old.byID[id]
		if f == nil {
			var err error
			if f, err = p.newFlow(ctx, id); err != nil {
				return err
			}
		}
		if s := f.settings.Load(); s == nil || !bytes.Equal(s.stored, data) {
			if err := p.configure(f, data, known); err != nil {
				return err
			}
		}
		next.flows, next.byID[id] = append(next.flows, f), f
	}
	slices.SortFunc(next.flows, func(a, b *flow) int {
		return cmp.Or(cmp.Compare(a.settings.Load().record.Order, b.settings.Load().record.Order), cmp.Compare(a.id, b.id))
	})

	var routes []*sorter.Route
	for _, f := range next.flows {
		if s := f.settings.Load(); !s.record.Draining {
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

// configure gives f the settings of a stored record.
func (p *Proxy) configure(f *flow, stored []byte, known strategies) error {
	r, err := decodeRecord(f.id, stored)
	if err != nil {
		return err
	}
	settings := r.Flow
	if settings.Strategy, err = settings.Strategy.WithFiles(r.Files.fill); err != nil {
		return fmt.Errorf("the stored flow %s: %w", f.id, err)
	}
	// The file's upstream may have gone since the flow was stored, or changed its protocol.
	stood, _ := upstream.Parse(r.Upstream...)
	if len(settings.Upstream) == 0 && (r.Draining || p.upstream.Scheme != stood.Scheme) {
		settings.Upstream, settings.UpstreamHost, settings.UpstreamTLS = r.Upstream, r.UpstreamHost, r.UpstreamTLS
	}
	lenient := *p.compiler // what was once accepted must still open
	lenient.limits.Expression, lenient.listen = math.MaxInt32, ""
	c, err := lenient.compileFlow(settings, known)
	if err != nil {
		return fmt.Errorf("the stored flow %s: %w", f.id, err)
	}
	c.advice = r.Advice
	f.configure(c, r, stored, p.pool(c.address))
	return nil
}
