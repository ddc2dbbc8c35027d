package edgecloudsim

import (
	"math"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// wanDelayKey is spelt oldWANDelayKey in versions before March 2019, and in files that were copied from theirs.
const (
	wanDelayKey    = "wan_propagation_delay"
	oldWANDelayKey = "wan_propogation_delay"
)

// bandwidth reads a bandwidth that an M/M/1 formula needs.
func (in *importer) bandwidth(key string) engine.Bandwidth {
	if child := in.p.child(key); child.isZero() {
		child.fail("%s needs it in Mbit/s; 0 is for the samples that have measured speeds, such as --sample sample_app2", in.sample.name)
	}
	return engine.Bandwidth(in.p.amount(key, 0, largest)) * engine.Mbit
}

// wanLatency reads the WAN's delay in either spelling.
func (in *importer) wanLatency() float64 {
	p := in.p
	switch {
	case !p.has(oldWANDelayKey):
		return p.defaulted(wanDelayKey)
	case !p.has(wanDelayKey):
		p.child(oldWANDelayKey).note("read as %s; versions since March 2019 pass over this spelling", wanDelayKey)
	case math.Abs(p.number(wanDelayKey)-p.number(oldWANDelayKey)) > 0:
		p.child(oldWANDelayKey).fail("it is the older spelling of %s, which has another value; keep one", wanDelayKey)
	}
	return p.number(oldWANDelayKey)
}

func (in *importer) lanDelay() engine.Duration { return seconds(in.p.defaulted("lan_internal_delay")) }

func (in *importer) mm1Network() offload.Network {
	n := offload.Network{Model: "mm1", LAN: in.lanDelay(), WLAN: engine.Link{Bandwidth: in.bandwidth("wlan_bandwidth")}}
	if in.hasCloud() {
		n.WAN = engine.Link{Bandwidth: in.bandwidth("wan_bandwidth"), Latency: seconds(in.wanLatency())}
	}
	return n
}

func (*importer) measuredNetwork() offload.Network { return offload.Network{Model: "measured"} }

func (in *importer) fixedMANNetwork() offload.Network {
	n := in.measuredNetwork()
	n.MAN.Latency = in.lanDelay()
	return n
}

// sharedMANNetwork gives the MAN the capacity that it has in effect. EdgeCloudSim sets its bandwidth in code, and divides
// the tasks' mean size by the number of applications, which is the same as a link that many times as fast.
func (in *importer) sharedMANNetwork() offload.Network {
	const kilobits = 1300 * 1024
	n := in.fixedMANNetwork()
	n.MAN.Bandwidth = engine.Bandwidth(kilobits*len(in.applications.all("application"))) * engine.Mbit / 1000
	return n
}

func (in *importer) uploadsOnlyNetwork() offload.Network {
	n := in.sharedMANNetwork()
	n.Throughput.UploadsOnly = true
	return n
}

func (in *importer) evenNetwork() offload.Network {
	n := offload.Network{
		Model:      "mm1",
		WLAN:       engine.Link{Bandwidth: in.bandwidth("wlan_bandwidth")},
		EvenSpread: true,
		MaxWait:    engine.Duration(time.Hour), // This sample's formula has no limit.
	}
	switch countKnown(in.scenarios, []string{twoChannels}) {
	case 0:
	case len(in.scenarios):
		n.Model = "mm2"
	default:
		in.p.child(scenariosKey).fail("%s has another network than the rest; run it alone with --architecture", twoChannels)
	}
	return n
}
