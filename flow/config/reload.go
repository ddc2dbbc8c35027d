package config

// fixedSettings are the parts of a Config that a running proxy cannot change.
type fixedSettings struct {
	listen, admin, shelf string
	journal              Journal
	limits               Limits
	forwarded, usesTLS   bool
}

func fixedSettingsOf(c Config) fixedSettings {
	return fixedSettings{
		listen:    c.Listen,
		admin:     c.Admin,
		shelf:     c.Shelf,
		journal:   c.Journal,
		limits:    c.Limits,
		forwarded: c.Forwarded,
		usesTLS:   c.TLS != TLS{},
	}
}

// Reload is [Compile] for a proxy that is already running with c. The new compiler takes the upstream, the folders
// and the certificates from cfg, and keeps all other settings of c.
func (c *Compiler) Reload(cfg Config) (*Compiler, []*Compiled, error) {
	given, err := newCompiler(cfg)
	if err != nil {
		return nil, nil, cfg.Locate(err)
	}
	next := *c
	next.Upstream = given.Upstream
	next.Folders = given.Folders
	if c.TLS != nil && given.TLS != nil {
		next.TLS = given.TLS
	}
	flows, err := next.compileFile(cfg)
	return &next, flows, cfg.Locate(err)
}

// NeedRestart returns, in sorted order, the keys that cfg changes and that Reload leaves as they are.
func (c *Compiler) NeedRestart(cfg Config) []string {
	was, now := c.fixed, fixedSettingsOf(cfg)
	var keys []string
	addIf := func(changed bool, key string) {
		if changed {
			keys = append(keys, key)
		}
	}
	addIf(was.admin != now.admin, "admin")
	addIf(was.forwarded != now.forwarded, "forwarded")
	addIf(was.journal != now.journal, "journal")
	addIf(was.limits != now.limits, "limits")
	addIf(was.listen != now.listen, "listen")
	addIf(was.shelf != now.shelf, "shelf")
	addIf(was.usesTLS != now.usesTLS, "tls")
	return keys
}
