package offload

import (
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// mm1 holds the constants of EdgeCloudSim's delay formula, which takes every device at a site to
// send tasks of the mean size at the mean rate, whatever the devices really do.
type mm1 struct {
	wlanGap, wanGap float64 // seconds between one device's tasks
	up, down        float64 // bytes
}

// size returns the mean number of bytes that cross a hop.
func (m *mm1) size(h hop) float64 {
	if h.upward() {
		return m.up
	}
	return m.down
}

// correctedMM1 takes the means over the applications, weighted by their shares.
func correctedMM1(apps []application) *mm1 {
	m := &mm1{}
	offloading := 0.0 // the share of the devices that use the WAN
	for _, a := range apps {
		gap := time.Duration(a.Gap).Seconds()
		m.wlanGap += a.share * gap
		m.up += a.share * float64(a.Upload)
		m.down += a.share * float64(a.Download)
		if a.CloudShare > 0 {
			m.wanGap += a.share * gap / float64(a.CloudShare)
			offloading += a.share
		}
	}
	if offloading == 0 {
		m.wanGap = engine.Never.Seconds()
	} else {
		// One division gives the mean over the devices that use the WAN. The other is because
		// the formula counts all the devices at a site, and only this share of them sends.
		m.wanGap /= offloading * offloading
	}
	return m
}

// publishedMM1 divides weighted means by the number of applications, and builds the WAN's gap from
// a running sum, as EdgeCloudSim does.
func publishedMM1(apps []application) *mm1 {
	m := correctedMM1(apps)
	count := float64(len(apps))
	m.wlanGap /= count
	m.up /= count
	m.down /= count
	m.wanGap = 0
	sum := 0.0
	for _, a := range apps {
		sum += a.share * time.Duration(a.Gap).Seconds()
		m.wanGap += sum / float64(a.CloudShare) * a.share
	}
	return m
}

// formulaWait returns the time that a transfer spends in a hop's queue and on its transmitter, by the M/M/1 or
// M/M/2 formula for a site with the given number of devices.
// It also reports whether the hop can carry the transfer.
func (s *system) formulaWait(h hop, devices int) (time.Duration, bool) {
	link := s.Network.link(h)
	gap := s.formula.wlanGap
	if link == &s.Network.WAN {
		gap = s.formula.wanGap
	}
	serviceRate := float64(link.Bandwidth) / s.formula.size(h)
	arrivalRate := float64(devices) / gap
	wait := 1 / (serviceRate - arrivalRate)
	if s.model == mm2Model {
		wait = 1 / (serviceRate - arrivalRate*arrivalRate/(4*serviceRate))
	}
	total := wait + engine.Seconds(time.Duration(link.Latency))
	// An overloaded link has a negative wait. EdgeCloudSim misses that if the latency makes the total positive.
	overloaded := wait < 0 && (!s.AsPublished || total <= 0)
	if overloaded || total > engine.Seconds(s.maxWait) {
		return 0, false
	}
	return time.Duration(wait * 1e9), true
}
