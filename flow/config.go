// Package flow is DeviceFlow as a library: it turns a configuration into a running proxy.
//
// Fill a [Config] or [Load] one, [Open] it, and [Proxy.Serve] a listener.
//
// A flow takes some of the devices' requests, keeps them as messages on its shelf in the store, and releases them by
// its strategy. Several proxies, called replicas, may share one store. Each flow is then owned by one replica, which
// runs the flow's dispatcher. That dispatcher has a fence: a token without which the shelf accepts no commit.
//
// A [Proxy] wires the other packages together. Its catalog keeps the flows' settings in the store, and gives the
// sorter a route for each flow. Its supervisor runs a dispatcher for each flow that this replica owns, and its
// peers reach the dispatchers and held requests of the other replicas.
package flow

import (
	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/strategy"
)

// Package config defines the types of a configuration. They are named here too, so that a program needs only this package.

type (
	// Config is a flow file.
	Config = config.Config
	// ConfigError is a fault in a Config or a Flow.
	ConfigError = config.Error
	// Flow is one shelf, one strategy and one upstream.
	Flow = config.Flow
	// Reply says when a device gets its answer.
	Reply = config.Reply
	// Each says what a flow takes as one message.
	Each = config.Each
	// Order says which messages reach the upstream one at a time.
	Order = config.Order
	// Retry says which of the upstream's answers lead to another attempt.
	Retry = config.Retry
	// Response is an answer that the proxy gives in the upstream's place.
	Response = config.Response
	// Code is an HTTP status, or the name of a gRPC code.
	Code = config.Code
	// URLs are the addresses of one upstream.
	URLs = config.URLs
	// TLS names the proxy's certificate.
	TLS = config.TLS
	// UpstreamTLS says whom to trust, and who to be, towards an upstream.
	UpstreamTLS = config.UpstreamTLS
	// Journal is a file that gets a line for each message.
	Journal = config.Journal
	// Network describes every sender's link.
	Network = config.Network
	// Rates are a rate, or a distribution from which each device draws one.
	Rates = config.Rates
	// Latencies are a latency, or a distribution from which each device draws one.
	Latencies = config.Latencies
	// Limits bound what the proxy accepts.
	Limits = config.Limits
	// Quotas are the limits of one flow.
	Quotas = config.Quotas
	// Size is a number of bytes.
	Size = config.Size
	// Folders are where the control API may read files.
	Folders = config.Folders
	// Preset is default settings for one kind of server.
	Preset = config.Preset
	// PresetSettings are a preset's defaults for one protocol.
	PresetSettings = config.PresetSettings
)

// The values of [Reply], [Each] and [Order].
const (
	Hold = config.Hold
	Ack  = config.Ack

	EachRequest = config.EachRequest
	EachMessage = config.EachMessage

	BySender  = config.BySender
	ByFlow    = config.ByFlow
	Unordered = config.Unordered
)

// The defaults and limits of a [Config].
const (
	DefaultListen  = config.DefaultListen
	DefaultAdmin   = config.DefaultAdmin
	DefaultShelf   = config.DefaultShelf
	DefaultSeed    = config.DefaultSeed
	DefaultMaxFile = config.DefaultMaxFile
	MaxTable       = config.MaxTable
)

// Load reads a flow file of at most limit bytes. Its values are checked by Check or Open.
func Load(path string, limit Size) (Config, error) { return config.Load(path, limit) }

// Parse reads the text of a flow file, which errors call name.
func Parse(name string, data []byte) (Config, error) { return config.Parse(name, data) }

// PresetNames lists the presets that are built in.
func PresetNames() []string { return config.PresetNames() }

// LoadPreset reads a preset that is built in or, if name has a dot or a slash, a file.
func LoadPreset(name string) (Preset, error) { return config.LoadPreset(name) }

// ReadFiles returns spec with the contents of the traces and other tables that it names. Relative paths begin at dir.
func ReadFiles(spec strategy.Spec, dir string) (strategy.Spec, error) {
	return config.ReadFiles(spec, dir)
}
