package flow

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/internal/upstream"
)

// Reload applies a Config's flows, upstream and certificates as a start would, while requests go on.
// If it fails, the proxy is as it was. The log names the settings that need a restart.
func (p *Proxy) Reload(ctx context.Context, cfg Config) error {
	compiler, flows, err := p.catalog.compiler().Reload(cfg)
	if err != nil {
		return err
	}
	err = p.changeCatalog(ctx, func() error {
		if err := p.catalog.checkFile(ctx, flows); err != nil {
			return err
		}
		if err := p.catalog.storeFile(ctx, compiler, flows); err != nil {
			return err
		}
		p.catalog.setCompiler(compiler)
		return nil
	})
	if err != nil {
		return err
	}
	if keys := compiler.NeedRestart(cfg); len(keys) > 0 {
		p.log.Warn("these settings have changed, and take effect only at a restart", "keys", strings.Join(keys, ", "))
	}
	return nil
}

// checkFile reads the stored flows, and changes nothing. If any flow will acknowledge messages once the flow file
// is applied, it checks that the store is safe for such messages.
func (c *catalog) checkFile(ctx context.Context, fileFlows []*config.Compiled) error {
	if err := c.refresh(ctx); err != nil {
		return err
	}
	acknowledges := slices.ContainsFunc(fileFlows, func(f *config.Compiled) bool { return f.Reply == Ack })
	for _, f := range c.snapshot().flows {
		s := f.settings()
		replaced := s.record.FromFile && len(fileFlows) > 0
		if s.Reply == Ack && s.takesRequests() && !replaced {
			acknowledges = true
		}
	}
	if acknowledges {
		return auditStore(ctx, c.store)
	}
	return nil
}

// storeFile replaces the flows of the last flow file by those of a new one. A file that has no flows replaces none.
func (c *catalog) storeFile(ctx context.Context, compiler *config.Compiler, fileFlows []*config.Compiled) (err error) {
	// The catalog compiles the stored records again. While these flows are alive, that reuses their curves and tables.
	defer runtime.KeepAlive(fileFlows)
	if len(fileFlows) == 0 {
		err = c.storeUpstream(ctx, compiler)
	} else {
		err = c.update(ctx, func(current *snapshot) (edits, error) { return c.fileEdits(ctx, current, compiler, fileFlows) })
	}
	if err != nil {
		return err
	}
	ids := map[string]bool{}
	for _, f := range fileFlows {
		ids[f.ID] = true
	}
	c.fileIDs.Store(&ids)
	return nil
}

// fileNames reports whether this replica's flow file names a flow. It never waits.
func (c *catalog) fileNames(id string) bool {
	ids := c.fileIDs.Load()
	return ids != nil && (*ids)[id]
}

// storeUpstream gives the flows from the API the upstream at the top of a flow file, unless other replicas are
// running them. It is all that a flow file without flows changes.
func (c *catalog) storeUpstream(ctx context.Context, compiler *config.Compiler) error {
	if stored := len(c.snapshot().flows); stored > 0 {
		c.log.Info("no flows are given, so the stored ones stay", "flows", stored)
	}
	c.warnOfOldUpstreams(compiler.Upstream)
	alone, err := c.node.Alone(ctx)
	if err != nil {
		return err
	}
	return c.update(ctx, func(current *snapshot) (edits, error) {
		e := edits{}
		for _, f := range current.flows {
			s := f.settings()
			if !s.takesRequests() || s.record.FromFile {
				continue
			}
			r := s.record
			c.inheritUpstream(compiler, &r)
			if !r.sameUpstream(&s.record) {
				e[f.id] = &r
			}
		}
		if !alone && len(e) > 0 {
			c.log.Warn("other replicas are running, so the stored flows keep their upstreams; " +
				"this one's is only for requests that pass through")
			return nil, nil
		}
		return e, nil
	})
}

// warnOfOldUpstreams names each flow of an earlier flow file that still sends to another upstream than the given one.
func (c *catalog) warnOfOldUpstreams(given upstream.Address) {
	for _, f := range c.snapshot().flows {
		s := f.settings()
		if given.Hosts != "" && s.takesRequests() && s.record.FromFile && !slices.Equal(s.record.Upstream, given.URLs()) {
			c.log.Warn("a flow from an earlier run still applies, with its own upstream; remove the flow, or give another shelf",
				"flow", f.id, "upstream", s.record.upstream().String())
		}
	}
}

// fileEdits returns the edits that put a flow file's flows in force. The flows of an earlier file drain.
//
// A flow from the API keeps its place among the file's flows: if [A, x, B] is stored and the file has [A, B], the order
// stays [A, x, B]. It moves forward if a flow before it would take all its requests, and drains if no place is left.
func (c *catalog) fileEdits(
	ctx context.Context, current *snapshot, compiler *config.Compiler, fileFlows []*config.Compiled,
) (edits, error) {
	fromFile := make(matchOrder, len(fileFlows))
	indexInFile := map[string]int{}
	for i, compiled := range fileFlows {
		r, err := newRecord(ctx, compiled, current.byID[compiled.ID])
		if err != nil {
			return nil, err
		}
		r.FromFile = true
		fromFile[i] = matchEntry{record: r, matcher: compiled.Matcher}
		indexInFile[compiled.ID] = i
	}

	// The stored flows that the file does not name go into gaps. Gap i comes just before the file's flow i, and one
	// more comes last. The walk goes backwards, so that it knows the first of the file's flows that each came before.
	gaps := make([]matchOrder, len(fileFlows)+1)
	lastGap := len(fileFlows)
	nextInFile := lastGap
	for _, f := range slices.Backward(current.flows) {
		if i, inFile := indexInFile[f.id]; inFile {
			nextInFile = min(nextInFile, i)
			continue
		}
		s := f.settings()
		if s.unreadable {
			continue
		}
		entry, gap := s.matchEntry(), lastGap
		if s.record.FromFile || s.record.Draining {
			entry.drain()
		} else {
			c.inheritUpstream(compiler, &entry.record)
			gap = fromFile[:nextInFile].firstHider(entry.matcher)
		}
		gaps[gap] = append(gaps[gap], entry)
	}

	var order matchOrder
	for i, gap := range gaps {
		slices.Reverse(gap)
		order = append(order, gap...)
		if i < len(fromFile) {
			order = append(order, fromFile[i])
		}
	}
	order, err := order.unhide(c.log)
	if err != nil {
		return nil, err
	}
	return order.renumber(), nil
}

// inheritUpstream gives a flow that has no upstream of its own the one at the top of the flow file, if there is one.
func (c *catalog) inheritUpstream(compiler *config.Compiler, r *record) {
	f := &r.Flow
	if len(f.Upstream) > 0 || compiler.Upstream.Hosts == "" {
		return
	}
	address, err := compiler.Address(nil, f.UpstreamHost, f.UpstreamTLS)
	previous, _ := upstream.Parse(r.Upstream...) // The record has compiled, so its upstream is well formed.
	if err == nil && address.GRPC() != previous.GRPC() {
		err = errors.New("one is for gRPC and the other is not")
	}
	if err != nil {
		c.log.Warn("a flow that was set through the API keeps its old upstream, because the new one does not suit it",
			"flow", f.ID, "cause", err)
		return
	}
	r.setUpstream(address)
}
