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
	hops
)

func (h hop) upward() bool { return h <= wanUp }

func (n *Network) link(h hop) *engine.Link {
	if h == wanUp || h == wanDown {
		return &n.WAN
	}
	return &n.WLAN
}

func (s *system) compileNetwork() error {
	n := s.Network
	model, err := engine.Choose(cmp.Or(n.Model, "sized"), "sized", "mm1")
	err = cmp.Or(strict.At("model", err), strict.At("wlan", n.WLAN.Check()), strict.At("wan", n.WAN.Check()),
		engine.Lasting("lan", n.LAN, 0), engine.Lasting("max_wait", n.MaxWait, 0))
	s.maxWait = cmp.Or(time.Duration(n.MaxWait), 5*time.Second)
	switch {
	case err != nil || model == 0:
		return err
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

func correctedMM1(apps []application) *mm1 {
	m, offloading := &mm1{}, 0.0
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
	// Once for the mean over the devices that use the WAN, and once because only those do.
	if m.wanGap /= offloading * offloading; offloading == 0 {
		m.wanGap = engine.Never.Seconds()
	}
	return m
}

// publishedMM1 divides weighted means by the number of applications, and builds the WAN's gap from
// a running sum, as EdgeCloudSim does.
func publishedMM1(apps []application) *mm1 {
	m, sum, count := correctedMM1(apps), 0.0, float64(len(apps))
	m.wlanGap, m.up, m.down, m.wanGap = m.wlanGap/count, m.up/count, m.down/count, 0
	for _, a := range apps {
		sum += a.share * time.Duration(a.Gap).Seconds()
		m.wanGap += sum / float64(a.CloudShare) * a.share
	}
	return m
}

// queueing returns the time that a transfer spends in a hop's queue and on its transmitter, with so
// many devices at the site, and whether the hop can carry it.
func (s *system) queueing(h hop, heads int) (time.Duration, bool) {
	link, gap, size := s.Network.link(h), s.formula.wlanGap, s.formula.down
	if link == &s.Network.WAN {
		gap = s.formula.wanGap
	}
	if h.upward() {
		size = s.formula.up
	}
	wait := 1 / (float64(link.Bandwidth)/size - float64(heads)/gap)
	total := wait + engine.Seconds(time.Duration(link.Latency))
	// An overloaded link has a negative wait, which EdgeCloudSim lets the latency hide.
	if total > engine.Seconds(s.maxWait) || wait < 0 && (!s.AsPublished || total <= 0) {
		return 0, false
	}
	return time.Duration(wait * 1e9), true
}

// transfer sends a task's bytes over one hop of a site. The fate is Completed if they get across.
func (w *world) transfer(at *site, h hop, bytes float64) (time.Duration, Fate) {
	wait, ok := w.wait(at, h, bytes)
	if !ok {
		return 0, NoBandwidth
	}
	link := w.Network.link(h)
	if w.formula == nil {
		at.transmitters[h].Send(w.Now, link.Bandwidth.Time(bytes))
	}
	latency, arrives := link.Cross(w.links)
	if !arrives {
		return 0, Lost
	}
	return max(wait+latency, 0), Completed
}

// wait returns what a hop would take now, before its latency.
func (w *world) wait(at *site, h hop, bytes float64) (time.Duration, bool) {
	if w.formula != nil {
		return w.queueing(h, at.heads)
	}
	queue := at.transmitters[h].Wait(w.Now)
	return queue + w.Network.link(h).Bandwidth.Time(bytes), queue <= w.maxWait
}

// foresee returns the time that a task would spend on the network if nothing changed.
func (w *world) foresee(t *task, tier Tier) (total time.Duration, ok bool) {
	for h := range hops {
		link := w.Network.link(h)
		if tier == Device || tier == Edge && link == &w.Network.WAN {
			continue
		}
		wait, ok := w.wait(&w.places[t.Site], h, t.bytes(h))
		if !ok {
			return 0, false
		}
		total += wait + time.Duration(link.Latency)
	}
	return total, true
}

func (t *task) bytes(h hop) float64 {
	if h.upward() {
		return t.Upload
	}
	return t.Download
}
