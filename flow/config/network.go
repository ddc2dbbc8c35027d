package config

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/relay"
	"github.com/simdc/deviceflow/strategy"
)

type (
	// Network describes every sender's link.
	Network = profile.Network
	// Rates are a rate, or a distribution from which each device draws one.
	Rates = profile.Rates
	// Latencies are a latency, or a distribution from which each device draws one.
	Latencies = profile.Latencies
)

// compileDevice compiles a field that names a device. It returns nil for the zero Field.
func compileDevice(f sorter.Field) (*match.Locator, error) {
	if f.Body {
		return nil, strict.Errorf("device", "cannot be a digest of the body; for a header of that name, write {header: body}")
	}
	locator, err := f.Compile()
	return locator, strict.At("device", err)
}

// loadFleet compiles the network, and reads the profiles. It returns nil if c has neither.
func loadFleet(c Config) (_ *profile.Fleet, err error) {
	network := c.Network
	if network == (Network{}) && c.Profiles == "" {
		return nil, nil
	}
	if network == (Network{Seed: network.Seed}) && network.Seed != nil {
		return nil, strict.Errorf("network", "has only a seed; give it up, down or latency")
	}
	network.Seed = new(c.networkSeed())

	var table *profile.Table
	if c.Profiles != "" {
		if table, err = readProfiles(c.profilesPath()); err != nil {
			return nil, strict.At("profiles", err)
		}
	}
	fleet, err := profile.NewFleet(network, table)
	return fleet, strict.At("network", err)
}

// networkSeed lets one seed decide all the draws of a proxy that has one flow.
func (c Config) networkSeed() int64 {
	switch {
	case c.Network.Seed != nil:
		return *c.Network.Seed
	case len(c.Flows) > 0:
		return c.Flows[0].seed()
	default:
		return DefaultSeed
	}
}

func (c Config) profilesPath() string {
	if c.Profiles == "" || filepath.IsAbs(c.Profiles) {
		return c.Profiles
	}
	return filepath.Join(c.dir, c.Profiles)
}

func readProfiles(path string) (*profile.Table, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return profile.ReadTable(path, data)
}

// A PassingDevice says where the requests for some paths name their device, when they pass through.
type PassingDevice struct {
	Paths  []string     `json:"paths"`
	Device sorter.Field `json:"device"`
}

// compilePassing compiles what a preset knows of the requests that pass through. The flow's sorting has been compiled.
func (f *Compiled) compilePassing() (err error) {
	f.Passing = new(relay.Preset)
	if f.Passing.Weights, err = match.CompilePaths(f.Extras.Weights); err != nil {
		return strict.At("weights", err)
	}

	// The body of a request that the preset does not know may be endless, or mean something else by the same field.
	own := relay.DeviceRule{Paths: match.Paths{"*"}, Device: f.DeviceLocator}
	if f.DeviceLocator.InBody() {
		own.Paths = f.Matcher.Paths()
	}
	f.Passing.Devices = []relay.DeviceRule{own}

	for i, given := range f.Extras.PassingDevices {
		rule, err := given.compile()
		if err != nil {
			return strict.At(fmt.Sprintf("passing_devices[%d]", i), err)
		}
		f.Passing.Devices = append(f.Passing.Devices, rule)
	}
	return nil
}

// LacksPassingRules reports whether the flow's links or bandwidth need rules that its built-in preset has today, and did not
// have when the flow was stored.
func (f *Compiled) LacksPassingRules() bool {
	if f.Preset == "" || isPresetFile(f.Preset) {
		return false
	}
	_, today, err := applyPreset(f.Given, f.Address)
	if err != nil {
		return false
	}
	lacksWeights := len(today.Weights) > 0 && len(f.Extras.Weights) == 0
	lacksDevices := len(today.PassingDevices) > 0 && len(f.Extras.PassingDevices) == 0
	return lacksWeights && f.Dispatch.Strategy.Bandwidth() > 0 || lacksDevices && f.fleet != nil && f.fleet.Slows()
}

func (p PassingDevice) compile() (rule relay.DeviceRule, err error) {
	if len(p.Paths) == 0 || p.Device == (sorter.Field{}) {
		return rule, strict.Errorf("device", "give both paths and a device, as in {paths: [/pull], device: {json: id}}")
	}
	if rule.Paths, err = match.CompilePaths(p.Paths); err != nil {
		return rule, strict.At("paths", err)
	}
	rule.Device, err = compileDevice(p.Device)
	return rule, err
}

// usesDevices reports whether anything in a flow depends on who sent a message. Only then is a device's name read and stored.
func (c *Compiler) usesDevices(f *Compiled, s *strategy.Strategy) bool {
	orderedBySender := f.Reply == Ack && f.Order.orDefault() == BySender
	forFlow := s.UsesDevices() || orderedBySender || f.Key.Body || f.ResendPause > 0
	return forFlow || c.fixed.journal.Devices || c.fixed.records || c.Fleet != nil
}

// defaultDevice returns the field that names the device in a flow which gives none.
func (c *Compiler) defaultDevice() sorter.Field {
	return cmp.Or(c.fixed.device, sorter.Field{Header: match.DeviceHeader})
}

// profileOf returns a device's profile, or nil. It notes whether the strategy's availability lists the device.
func (f *Compiled) profileOf(device []byte) *strategy.Profile {
	p := f.fleet.Profile(device)
	if len(device) > 0 && f.Strategy.Availability != nil {
		f.Coverage.Note(device, f.Dispatch.Strategy.Lists(device, p))
	}
	return p
}
