// Package flow is DeviceFlow as a library: it turns a configuration into a running proxy.
//
// Fill a [Config] or [Load] one, [Open] it, and [Proxy.Serve] a listener.
package flow

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/simdc/deviceflow/internal/pki"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/strategy"
)

// The defaults of a Config.
const (
	DefaultListen = "127.0.0.1:8080"
	DefaultAdmin  = "127.0.0.1:8081"
	DefaultShelf  = "./deviceflow-data"
	DefaultSeed   = 1
	// DefaultMaxFile is the usual limit on the size of a flow file.
	DefaultMaxFile Size = 4 << 20
)

// Config is a flow file. Zero values mean the defaults, which docs/configuration.md lists.
type Config struct {
	Listen       string      `json:"listen,omitempty"` // for the caller to listen on: devices connect here
	Admin        string      `json:"admin,omitempty"`  // likewise, for the control API
	TLS          TLS         `json:"tls,omitzero"`     // towards devices
	Upstream     URLs        `json:"upstream,omitempty"`
	UpstreamHost string      `json:"upstream_host,omitempty"` // replaces the devices' Host header
	UpstreamTLS  UpstreamTLS `json:"upstream_tls,omitzero"`
	Forwarded    bool        `json:"forwarded,omitempty"` // adds X-Forwarded-For and X-Forwarded-Proto to requests
	Shelf        string      `json:"shelf,omitempty"`
	Journal      Journal     `json:"journal,omitzero"`
	Files        string      `json:"files,omitempty"` // a folder whose files the control API may read, besides the flow file's
	Limits       Limits      `json:"limits,omitzero"`
	Flows        []Flow      `json:"flows,omitempty"`

	// MayBeEmpty allows a proxy with no upstream and no flow, which is otherwise taken for a mistake.
	MayBeEmpty bool `json:"-"`

	source *strict.Document // gives errors their lines
	path   string           // of the file; empty if there is none
	dir    string           // where the relative paths of the files that flows name begin
}

// A Flow is one shelf, one strategy and one upstream.
type Flow struct {
	ID           string         `json:"id"`
	Preset       string         `json:"preset,omitempty"` // a name, or a file's path; it fills in what is left unset
	Match        sorter.Match   `json:"match,omitzero"`
	Upstream     URLs           `json:"upstream,omitempty"` // default: the Config's, with its host and TLS
	UpstreamHost string         `json:"upstream_host,omitempty"`
	UpstreamTLS  UpstreamTLS    `json:"upstream_tls,omitzero"`
	Reply        Reply          `json:"reply,omitempty"`
	Key          sorter.Field   `json:"key,omitzero"`    // names a message; default: the header Idempotency-Key
	Device       sorter.Field   `json:"device,omitzero"` // names its sender; default: the header X-Device-Id
	Round        strategy.Round `json:"round,omitzero"`
	Strategy     strategy.Spec  `json:"strategy"`
	Seed         *int64         `json:"seed,omitempty"`
	MaxRate      float64        `json:"max_rate,omitempty"` // messages a second
	Limits       Quotas         `json:"limits,omitzero"`

	// These need Ack.
	Order       Order     `json:"order,omitempty"`
	AckReply    *Response `json:"ack_reply,omitempty"`
	Retry       Retry     `json:"retry,omitzero"`
	MaxAttempts int       `json:"max_attempts,omitempty"`

	// These need Hold.
	MaxHold   strategy.Duration `json:"max_hold,omitzero"` // when to send a request away to retry
	DropReply *Response         `json:"drop_reply,omitempty"`
	// ResendPause, if set, is how long a dropped message that comes again waits for DropReply. It is not counted again.
	ResendPause strategy.Duration `json:"resend_pause,omitzero"`
}

// A Journal is a file that gets a line for each message. A flow file may give File alone.
type Journal struct {
	File    string `json:"file,omitempty"`
	Devices bool   `json:"devices,omitempty"` // each line names its message's device
}

// Shorthand reads File alone.
func (j *Journal) Shorthand(text string) { *j = Journal{File: text} }

// URLs are the addresses of one upstream. Requests go to each in turn, and skip those that are down.
type URLs []string

// UpstreamTLS says whom to trust, and who to be, towards an upstream.
type UpstreamTLS = upstream.TLS

// TLS names the proxy's certificate. With ClientCA, devices need one that it has signed.
type TLS struct {
	Cert     string `json:"cert,omitempty"`
	Key      string `json:"key,omitempty"`
	ClientCA string `json:"client_ca,omitempty"`
}

// config returns nil for the zero TLS.
func (t TLS) config() (*tls.Config, error) {
	authorities, own, err := pki.Load("client_ca", t.ClientCA, t.Cert, t.Key)
	switch {
	case err != nil || t == TLS{}:
		return nil, err
	case own == nil:
		return nil, strict.Errorf("cert", "is missing: the proxy needs a certificate and key of its own")
	}
	// HTTP/1.1 is the faster path, and keeps headers as they were sent. gRPC clients offer only h2.
	config := &tls.Config{Certificates: own, ClientCAs: authorities, NextProtos: []string{"http/1.1", "h2"}}
	if authorities != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}

// Reply says when a device gets its answer.
type Reply string

const (
	// Hold keeps the device waiting for the upstream's own answer. It is the default.
	Hold Reply = "hold"
	// Ack answers 202 once the message is stored.
	Ack Reply = "ack"
)

func (r Reply) orDefault() Reply { return cmp.Or(Reply(strings.ToLower(string(r))), Hold) }

// Order says which acknowledged messages reach the upstream one at a time, in the order of their acknowledgement.
type Order string

// The orders. The default is BySender.
const (
	BySender  Order = "sender" // those of one device or, if they name none, of one connection
	ByFlow    Order = "flow"   // all of them
	Unordered Order = "none"
)

// A ConfigError is a fault in a Config or a Flow, as opposed to one in the world around it.
type ConfigError struct{ Err error }

func (e *ConfigError) Error() string { return e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// Load reads a flow file of at most limit bytes. Its values are checked by Check or Open.
func Load(path string, limit Size) (Config, error) {
	data, err := strict.ReadFile(path, limit, "a flow file")
	if err != nil {
		return Config{}, &ConfigError{err}
	}
	c, err := Parse(path, data)
	c.path, c.dir = path, filepath.Dir(path)
	return c, err
}

// Parse reads the text of a flow file, which errors call name.
func Parse(name string, data []byte) (c Config, err error) {
	if c.source, err = strict.DecodeLarge(name, data, &c); err != nil {
		return Config{}, &ConfigError{err}
	}
	return c, nil
}

// Check compiles everything in c, and opens nothing.
func (c Config) Check() error {
	_, _, err := c.compile()
	return err
}

// Strategy returns the strategy and dice of c.Flows[i]. It checks all of that flow that does not
// depend on where it runs: it needs no upstream, and no room to hold its rounds.
func (c Config) Strategy(i int) (*strategy.Strategy, strategy.Dice, error) {
	shared, err := Config{Upstream: c.Upstream, Limits: c.Limits, MayBeEmpty: true}.compiler()
	if err != nil {
		return nil, strategy.Dice{}, c.locate(err)
	}
	s, dice, err := shared.preview(c.Flows[i], c.dir)
	return s, dice, c.locate(strict.At(flowKey(i), err))
}

func flowKey(i int) string { return fmt.Sprintf("flows[%d]", i) }

func (c Config) locate(err error) error {
	if err == nil {
		return nil
	}
	return &ConfigError{c.source.Locate(err)}
}

func (f *Flow) seed() int64 {
	if f.Seed == nil {
		return DefaultSeed
	}
	return *f.Seed
}
