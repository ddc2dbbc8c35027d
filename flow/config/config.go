// Package config describes a proxy and its flows, as a flow file does, and checks that description.
//
// It opens no store and no socket. [Compile] turns a [Config] into the form in which package flow runs it.
// Programs need not import this package, because package flow has the same types under the same names.
package config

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
	// Listen is the address for devices, and Admin the address of the control API. The caller listens on them.
	Listen string `json:"listen,omitempty"`
	Admin  string `json:"admin,omitempty"`
	// TLS secures the devices' connections.
	TLS TLS `json:"tls,omitzero"`

	// Upstream gets the requests that no flow takes, and the messages of flows that name no upstream of their own.
	Upstream URLs `json:"upstream,omitempty"`
	// UpstreamHost replaces the devices' Host header.
	UpstreamHost string      `json:"upstream_host,omitempty"`
	UpstreamTLS  UpstreamTLS `json:"upstream_tls,omitzero"`
	// Forwarded adds X-Forwarded-For and X-Forwarded-Proto to requests.
	Forwarded bool `json:"forwarded,omitempty"`
	// Record is the path of a new file that gets every request whole. No flow file can ask for that, since it holds credentials.
	Record string `json:"-"`

	// Device is the field that names the sender of every request. The default is a preset's, or the header X-Device-Id.
	Device sorter.Field `json:"device,omitzero"`
	// Network gives each sender a link.
	Network Network `json:"network,omitzero"`
	// Profiles is the path of a table that describes devices. In a file, a relative path begins at the file's folder.
	Profiles string `json:"profiles,omitempty"`

	// Shelf is a folder, or the URL of a Redis.
	Shelf string `json:"shelf,omitempty"`
	// Bodies is where a shelf in Redis keeps its large bodies: a folder that all replicas share, or the URL of an S3 bucket.
	Bodies  string  `json:"bodies,omitempty"`
	Journal Journal `json:"journal,omitzero"`
	// Files is a folder whose files the control API may read, besides those in the flow file's folder.
	Files  string `json:"files,omitempty"`
	Limits Limits `json:"limits,omitzero"`
	Flows  []Flow `json:"flows,omitempty"`

	// MayBeEmpty allows a proxy with no upstream and no flow, which is otherwise taken for a mistake.
	MayBeEmpty bool `json:"-"`

	// These describe the file that the Config was read from, and are zero if there was none.
	// Errors get their line numbers from source, and relative paths in flows begin at dir.
	source *strict.Document
	path   string
	dir    string
}

// A Flow is one shelf, one strategy and one upstream.
type Flow struct {
	ID string `json:"id"`
	// Preset is the name of a built-in preset, or a file's path. It fills in the fields that are left unset.
	Preset string       `json:"preset,omitempty"`
	Match  sorter.Match `json:"match,omitzero"`
	Each   Each         `json:"each,omitempty"`

	// Upstream defaults to that of the Config, together with its host and TLS settings.
	Upstream     URLs        `json:"upstream,omitempty"`
	UpstreamHost string      `json:"upstream_host,omitempty"`
	UpstreamTLS  UpstreamTLS `json:"upstream_tls,omitzero"`

	Reply Reply `json:"reply,omitempty"`
	// Key is the field that names a message. The default is the header Idempotency-Key.
	Key sorter.Field `json:"key,omitzero"`
	// Device is the field that names a message's sender. The default is that of the Config.
	Device   sorter.Field   `json:"device,omitzero"`
	Round    strategy.Round `json:"round,omitzero"`
	Strategy strategy.Spec  `json:"strategy"`
	Seed     *int64         `json:"seed,omitempty"`
	MaxRate  float64        `json:"max_rate,omitempty"` // messages a second
	Limits   Quotas         `json:"limits,omitzero"`

	// The next four fields need the reply Ack.
	Order       Order     `json:"order,omitempty"`
	AckReply    *Response `json:"ack_reply,omitempty"`
	Retry       Retry     `json:"retry,omitzero"`
	MaxAttempts int       `json:"max_attempts,omitempty"`

	// The remaining fields need the reply Hold.

	// MaxHold is how long a request may be held before its device is told to retry.
	MaxHold   strategy.Duration `json:"max_hold,omitzero"`
	DropReply *Response         `json:"drop_reply,omitempty"`
	// ResendPause, if set, is how long a dropped message that comes again waits for DropReply. It is not counted again.
	ResendPause strategy.Duration `json:"resend_pause,omitzero"`
}

// A Journal is a file that gets a line for each message. A flow file may give File alone.
type Journal struct {
	File string `json:"file,omitempty"`
	// Devices makes each line name its message's device.
	Devices bool `json:"devices,omitempty"`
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

// load reads the certificates. It returns nil for the zero TLS.
func (t TLS) load() (*tls.Config, error) {
	authorities, own, err := pki.Load("client_ca", t.ClientCA, t.Cert, t.Key)
	switch {
	case err != nil || t == TLS{}:
		return nil, err
	case own == nil:
		return nil, strict.Errorf("cert", "is missing: the proxy needs a certificate and key of its own")
	}
	// HTTP/1.1 is the faster path, and keeps headers as they were sent. gRPC clients offer only h2.
	config := &tls.Config{Certificates: own, ClientCAs: authorities, NextProtos: []string{"http/1.1", "h2", "mqtt"}}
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
	// BySender orders the messages of one device or, if they name none, of one connection.
	BySender Order = "sender"
	// ByFlow orders all of a flow's messages.
	ByFlow Order = "flow"
	// Unordered lets messages go in parallel.
	Unordered Order = "none"
)

func (o Order) orDefault() Order { return cmp.Or(Order(strings.ToLower(string(o))), BySender) }

// An Error is a fault in a Config or a Flow, as opposed to one in the world around it.
type Error struct{ Err error }

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Load reads a flow file of at most limit bytes. Its values are checked by Check or Open.
func Load(path string, limit Size) (Config, error) {
	data, err := strict.ReadFile(path, limit, "a flow file")
	if err != nil {
		return Config{}, &Error{err}
	}
	c, err := Parse(path, data)
	c.path, c.dir = path, filepath.Dir(path)
	return c, err
}

// Parse reads the text of a flow file, which errors call name.
func Parse(name string, data []byte) (c Config, err error) {
	if c.source, err = strict.DecodeLarge(name, data, &c); err != nil {
		return Config{}, &Error{err}
	}
	return c, nil
}

// Check compiles everything in c, and opens nothing.
func (c Config) Check() error {
	_, _, err := Compile(c)
	return err
}

// Strategy returns the strategy and dice of c.Flows[i]. It checks all of that flow that does not
// depend on where it runs: it needs no upstream, and no room to hold its rounds.
func (c Config) Strategy(i int) (*strategy.Strategy, strategy.Dice, error) {
	compiler, err := newCompiler(Config{Upstream: c.Upstream, Limits: c.Limits, MayBeEmpty: true})
	if err != nil {
		return nil, strategy.Dice{}, c.Locate(err)
	}
	s, dice, err := compiler.Preview(c.Flows[i], c.dir)
	return s, dice, c.Locate(strict.At(flowKey(i), err))
}

// Locate turns an error about one of c's keys into an [*Error] that names the file and line. Nil stays nil.
func (c Config) Locate(err error) error {
	if err == nil {
		return nil
	}
	return &Error{c.source.Locate(err)}
}

func flowKey(i int) string { return fmt.Sprintf("flows[%d]", i) }

func (f *Flow) seed() int64 {
	if f.Seed == nil {
		return DefaultSeed
	}
	return *f.Seed
}
