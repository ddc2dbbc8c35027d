package config

import (
	"encoding/json"
	"reflect"

	"github.com/simdc/deviceflow/sorter"
)

// fixedSettings are the parts of a Config that a running proxy cannot change.
type fixedSettings struct {
	listen, admin      string
	shelf, bodies      string
	journal            Journal
	limits             Limits
	forwarded, usesTLS bool
	records            bool
	device             sorter.Field
	// network is the Network as JSON, and profiles is the path of the table.
	network, profiles string
}

func fixedSettingsOf(c Config) fixedSettings {
	network, _ := json.Marshal(c.Network) // JSON refuses only numbers that no file or flag can give.
	return fixedSettings{
		listen:    c.Listen,
		admin:     c.Admin,
		shelf:     c.Shelf,
		bodies:    c.Bodies,
		journal:   c.Journal,
		limits:    c.Limits,
		forwarded: c.Forwarded,
		records:   c.Record != "",
		usesTLS:   c.TLS != TLS{},
		device:    c.Device,
		network:   string(network),
		profiles:  c.profilesPath(),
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
	addIf(was.device != now.device, "device")
	addIf(was.bodies != now.bodies, "bodies")
	addIf(was.forwarded != now.forwarded, "forwarded")
	addIf(was.journal != now.journal, "journal")
	addIf(was.limits != now.limits, "limits")
	addIf(was.listen != now.listen, "listen")
	addIf(was.network != now.network, "network")
	addIf(was.profiles != now.profiles || c.profilesChanged(), "profiles")
	addIf(was.shelf != now.shelf, "shelf")
	addIf(was.usesTLS != now.usesTLS, "tls")
	return keys
}

// profilesChanged reports whether the table of profiles no longer has the contents that are in use.
func (c *Compiler) profilesChanged() bool {
	if c.fixed.profiles == "" {
		return false
	}
	table, err := readProfiles(c.fixed.profiles)
	return err != nil || !reflect.DeepEqual(table, c.Fleet.Table)
}
