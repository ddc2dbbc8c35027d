package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/flow"
)

// networkFlags describe the senders' links. They win over a file's settings, each by itself.
type networkFlags struct {
	up, down, latency, profiles string
}

func (f *networkFlags) add(set *pflag.FlagSet) {
	set.StringVar(&f.up, "up", "",
		"each device's upload `rate`: 1MB/s, 10Mbit/s, or as in a file, \"{lognormal: {median: 1MB/s, sigma: 1}}\"")
	set.StringVar(&f.down, "down", "", "each device's download `rate`, likewise")
	set.StringVar(&f.latency, "latency", "", "each device's round-trip `time`: 60ms, or a distribution")
	set.StringVar(&f.profiles, "profiles", "", "a CSV `file` with any of the columns device, name, up, down, latency, compute and dropout")
}

// given reports whether a flag gives a value of the network.
func (f *networkFlags) given() bool { return f.up != "" || f.down != "" || f.latency != "" }

func (f *networkFlags) apply(c *flow.Config) (err error) {
	if f.profiles != "" {
		c.Profiles, err = filepath.Abs(f.profiles) // A relative path would begin at the flow file's folder.
	}
	return errors.Join(err,
		decodeFlag("up", f.up, &c.Network.Up),
		decodeFlag("down", f.down, &c.Network.Down),
		decodeFlag("latency", f.latency, &c.Network.Latency))
}
