package flow

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// latest returns the shared settings, with the upstream and certificate of the last Config that was loaded.
func (p *Proxy) latest() *compiler { return p.loaded.Load() }

// Reload applies a Config's flows, upstream and certificates as a start would, while requests go on.
// If it fails, the proxy is as it was. The log names the settings that need a restart.
func (p *Proxy) Reload(ctx context.Context, config Config) error {
	given, err := config.compiler()
	if err != nil {
		return config.locate(err)
	}
	next := *p.latest()
	next.upstream, next.folders = given.upstream, given.folders
	if next.tls != nil && given.tls != nil {
		next.tls = given.tls
	}
	flows, err := config.compileFlows(&next)
	if err != nil {
		return err
	}
	err = p.alter(ctx, func() error {
		if err := p.checkFile(ctx, flows); err != nil {
			return err
		}
		if err := p.storeFile(ctx, &next, flows); err != nil {
			return err
		}
		p.load(&next)
		return nil
	})
	if keys := needRestart(p.started, config); err == nil && len(keys) > 0 {
		p.log.Warn("these settings have changed, and take effect only at a restart", "keys", strings.Join(keys, ", "))
	}
	return err
}

// load puts shared settings in force.
func (p *Proxy) load(shared *compiler) {
	p.loaded.Store(shared)
	if shared.upstream.Hosts == "" {
		p.sorter.SetUpstream(nil)
	} else {
		p.sorter.SetUpstream(p.pools.get(shared.upstream))
	}
}

// needRestart lists the keys in which two Configs differ, of those that Reload leaves as they are.
func needRestart(a, b Config) []string {
	differ := map[string]bool{
		"listen": a.Listen != b.Listen, "admin": a.Admin != b.Admin, "shelf": a.Shelf != b.Shelf,
		"journal": a.Journal != b.Journal, "limits": a.Limits != b.Limits, "forwarded": a.Forwarded != b.Forwarded,
		"tls": (a.TLS == TLS{}) != (b.TLS == TLS{}),
	}
	maps.DeleteFunc(differ, func(_ string, differs bool) bool { return !differs })
	return slices.Sorted(maps.Keys(differ))
}
