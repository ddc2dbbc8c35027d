package offload

import (
	"cmp"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A hop is one link of a site, in one direction.
type hop uint8

const (
	wlanUp hop = iota
	wanUp
	wanDown
	wlanDown
	hopCount
)

func (h hop) upward() bool { return h <= wanUp }

func (n *Network) link(h hop) *engine.Link {
	if h == wanUp || h == wanDown {
		return &n.WAN
	}
	return &n.WLAN
}

// compileNetwork checks the network, and sets s.maxWait and s.formula.
func (s *system) compileNetwork() error {
	n := s.Network
	models := []string{"sized", "mm1"}
	model, err := engine.Choose(cmp.Or(n.Model, "sized"), models...)
	if err != nil {
		return strict.At("model", err)
	}
	err = strict.FirstError(
		strict.At("wlan", n.WLAN.Check()),
		strict.At("wan", n.WAN.Check()),
		engine.CheckDuration("lan", n.LAN, 0),
		engine.CheckDuration("max_wait", n.MaxWait, 0),
	)
	if err != nil {
		return err
	}
	s.maxWait = cmp.Or(time.Duration(n.MaxWait), 5*time.Second)
	switch {
	case models[model] == "sized":
		return nil
	case n.WLAN.Bandwidth == 0:
		return strict.Errorf("wlan", "the mm1 model needs its bandwidth")
	case n.WAN.Bandwidth == 0 && s.cloudVMs > 0:
		return strict.Errorf("wan", "the mm1 model needs its bandwidth")
	case s.AsPublished:
		s.formula = publishedMM1(s.apps)
	default:
		s.formula = correctedMM1(s.apps)
	}
	return nil
}

// mm1 holds the constants of EdgeCloudSim's delay formula, which takes every device at a site to
// send tasks of the mean size at the mean rate, whatever the devices really do.
type mm1 struct {
	wlanGap, wanGap float64 // seconds between one device's tasks
	up, down        float64 // bytes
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

// mm1Wait returns the time that a transfer spends in a hop's queue and on its transmitter, by the M/M/1
// formula for a site with the given number of devices. It also reports whether the hop can carry the transfer.
func (s *system) mm1Wait(h hop, devices int) (time.Duration, bool) {
	link := s.Network.link(h)
	gap := s.formula.wlanGap
	if link == &s.Network.WAN {
		gap = s.formula.wanGap
	}
	size := s.formula.down
	if h.upward() {
		size = s.formula.up
	}
	serviceRate := float64(link.Bandwidth) / size
	arrivalRate := float64(devices) / gap
	wait := 1 / (serviceRate - arrivalRate)
	total := wait + engine.Seconds(time.Duration(link.Latency))
	// An overloaded link has a negative wait. EdgeCloudSim misses that if the latency makes the total positive.
	overloaded := wait < 0 && (!s.AsPublished || total <= 0)
	if overloaded || total > engine.Seconds(s.maxWait) {
		return 0, false
	}
	return time.Duration(wait * 1e9), true
}

// transfer sends bytes over one hop of a site, and returns how long they take. The fate is Completed if they get across.
func (w *world) transfer(at *site, h hop, bytes float64) (time.Duration, Fate) {
	wait, ok := w.wait(at, h, bytes)
	if !ok {
		return 0, NoBandwidth
	}
	link := w.Network.link(h)
	if w.formula == nil {
		at.transmitters[h].Send(w.Now, link.Bandwidth.Time(bytes))
	}
	latency, arrives := link.DrawTransfer(w.links)
	if !arrives {
		return 0, Lost
	}
	return max(wait+latency, 0), Completed
}

// wait returns how long a hop would take now, without its latency, and whether the hop can carry the bytes.
func (w *world) wait(at *site, h hop, bytes float64) (time.Duration, bool) {
	if w.formula != nil {
		return w.mm1Wait(h, at.deviceCount)
	}
	queue := at.transmitters[h].Wait(w.Now)
	return queue + w.Network.link(h).Bandwidth.Time(bytes), queue <= w.maxWait
}

// estimateNetwork returns the time that a task would spend on the network if nothing changed.
func (w *world) estimateNetwork(t *task, tier Tier) (total time.Duration, ok bool) {
	for h := range hopCount {
		link := w.Network.link(h)
		unused := tier == Device || (tier == Edge && link == &w.Network.WAN)
		if unused {
			continue
		}
		wait, ok := w.wait(&w.siteStates[t.Site], h, t.bytes(h))
		if !ok {
			return 0, false
		}
		total += wait + time.Duration(link.Latency)
	}
	return total, true
}

// bytes returns how much the task sends over a hop.
func (t *task) bytes(h hop) float64 {
	if h.upward() {
		return t.Upload
	}
	return t.Download
}
