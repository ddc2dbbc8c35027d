//go:build linux

package soak

import (
	"fmt"
	"time"
)

// A link is the network of each of a site's devices, alike in both directions. The zero link stands for none.
type link struct {
	bytesPerSecond int
	latency        time.Duration // of a round trip
}

func (l link) exists() bool { return l != link{} }

// settings returns the link's part of a flow file.
func (l link) settings() string {
	if !l.exists() {
		return ""
	}
	return fmt.Sprintf("network: {up: %dB/s, down: %[1]dB/s, latency: %v}\n", l.bytesPerSecond, l.latency)
}

// crossing returns the least time in which a message gets to the proxy.
func (l link) crossing(size int) time.Duration {
	if !l.exists() {
		return 0
	}
	return l.latency/2 + time.Duration(size)*time.Second/time.Duration(l.bytesPerSecond)
}
