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

// The types of a configuration. Package config defines and describes them.
type (
	Config         = config.Config
	ConfigError    = config.Error
	Flow           = config.Flow
	Reply          = config.Reply
	Order          = config.Order
	Retry          = config.Retry
	Response       = config.Response
	Code           = config.Code
	URLs           = config.URLs
	TLS            = config.TLS
	UpstreamTLS    = config.UpstreamTLS
	Journal        = config.Journal
	Limits         = config.Limits
	Quotas         = config.Quotas
	Size           = config.Size
	Folders        = config.Folders
	Preset         = config.Preset
	PresetSettings = config.PresetSettings
)

// The values of [Reply] and [Order].
const (
	Hold = config.Hold
	Ack  = config.Ack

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
