package offload

import (
	"cmp"
	"reflect"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A hop is one link in one direction.
type hop uint8

// Each site has its own of the first four hops. All sites share the MAN.
const (
	wlanUp hop = iota
	wanUp
	wanDown
	wlanDown
	manUp
	manDown

	siteHops = manUp
)

func (h hop) upward() bool { return h <= wanUp || h == manUp }

func (h hop) onWAN() bool { return h == wanUp || h == wanDown }

func (h hop) onMAN() bool { return h >= siteHops }

func (n *Network) link(h hop) *engine.Link {
	switch {
	case h.onWAN():
		return &n.WAN
	case h.onMAN():
		return &n.MAN
	default:
		return &n.WLAN
	}
}

// The network models, in the order of their names.
const (
	sizedModel = iota
	mm1Model
	mm2Model
	measuredModel
)

var modelNames = []string{"sized", "mm1", "mm2", "measured"}

// A linkDesign is a checked Network.
type linkDesign struct {
	model   int
	maxWait time.Duration
	hasMAN  bool
	formula *mm1
	// wlanSpeeds and wanSpeeds are the tables of the measured model.
	wlanSpeeds, wanSpeeds speeds
}

// compileNetwork checks the network, and sets s.linkDesign.
func (s *system) compileNetwork() (err error) {
	n := s.Network
	if s.model, err = engine.Choose(cmp.Or(n.Model, modelNames[sizedModel]), modelNames...); err != nil {
		return strict.At("model", err)
	}
	err = strict.FirstError(
		strict.At("wlan", n.WLAN.Check()),
		strict.At("wan", n.WAN.Check()),
		strict.At("man", n.MAN.Check()),
		engine.CheckDuration("lan", n.LAN, 0),
		engine.CheckDuration("max_wait", n.MaxWait, 0),
	)
	if err != nil {
		return err
	}
	s.maxWait = cmp.Or(time.Duration(n.MaxWait), 5*time.Second)
	s.hasMAN = n.MAN != engine.Link{}
	s.formula = correctedMM1(s.apps)
	byFormula := s.model == mm1Model || s.model == mm2Model
	switch {
	case s.hasMAN && n.LAN > 0:
		return strict.Errorf("lan", "give lan or man, not both: each is the way to another site")
	case n.EvenSpread && !byFormula:
		return strict.Errorf("even_spread", "only the mm1 and mm2 models count the devices at a site")
	case s.model == measuredModel:
		return s.compileThroughput()
	case !reflect.ValueOf(n.Throughput).IsZero():
		return strict.Errorf("throughput", "it needs `model: measured`")
	case !byFormula:
		return nil
	case n.WLAN.Bandwidth == 0:
		return strict.Errorf("wlan", "the %s model needs its bandwidth", modelNames[s.model])
	case n.WAN.Bandwidth == 0 && s.cloudVMs > 0:
		return strict.Errorf("wan", "the %s model needs its bandwidth", modelNames[s.model])
	case s.AsPublished:
		s.formula = publishedMM1(s.apps)
	}
	return nil
}

// These are the hops of a site that a task crosses, there and back.
var (
	edgeHops          = []hop{wlanUp, wlanDown}
	cloudHops         = []hop{wlanUp, wanUp, wanDown, wlanDown}
	measuredCloudHops = []hop{wanUp, wanDown}
)

// hops returns the hops of a site that a task for a tier crosses.
func (s *system) hops(tier Tier) []hop {
	switch {
	case tier == Device:
		return nil
	case tier == Edge:
		return edgeHops
	case s.model == measuredModel:
		return measuredCloudHops
	default:
		return cloudHops
	}
}

// transfer sends bytes over one hop from a site, and returns how long they take. The fate is Completed if they get across.
func (w *world) transfer(at *site, h hop, bytes float64) (time.Duration, Fate) {
	wait, ok := w.wait(at, h, bytes)
	if h.onMAN() {
		w.sharedHop(h).offer(w.Now)
	}
	if !ok {
		return 0, NoBandwidth
	}
	link := w.Network.link(h)
	if w.model == sizedModel {
		w.transmitter(at, h).Send(w.Now, link.Bandwidth.Time(bytes))
	}
	latency, arrives := link.DrawTransfer(w.links)
	if !arrives {
		return 0, Lost
	}
	w.countTransfer(at, h, 1)
	return max(wait+latency, 0), Completed
}

func (w *world) transmitter(at *site, h hop) *engine.Transmitter {
	if h.onMAN() {
		return &w.sharedHop(h).Transmitter
	}
	return &at.transmitters[h]
}

// wait returns how long a hop would take now, without its latency, and whether the hop can carry the bytes.
func (w *world) wait(at *site, h hop, bytes float64) (time.Duration, bool) {
	switch {
	case w.model == sizedModel:
		queue := w.transmitter(at, h).Wait(w.Now)
		return queue + w.Network.link(h).Bandwidth.Time(bytes), queue <= w.maxWait
	case h.onMAN():
		return w.manWait(h)
	case w.model == measuredModel && h.onWAN():
		return w.wanSpeeds.wait(at.wanTransfers, bytes)
	case w.model == measuredModel:
		return w.wlanSpeeds.wait(at.wlanTransfers, bytes)
	case w.Network.EvenSpread:
		return w.formulaWait(h, len(w.devices)/len(w.sites))
	default:
		return w.formulaWait(h, at.deviceCount)
	}
}

// estimateNetwork returns the time that a task would spend on the links of its site if nothing changed.
func (w *world) estimateNetwork(t *task, tier Tier) (time.Duration, bool) {
	return w.estimate(t, w.hops(tier))
}

func (w *world) estimate(t *task, hops []hop) (total time.Duration, ok bool) {
	for _, h := range hops {
		wait, ok := w.wait(&w.siteStates[t.Site], h, t.bytes(h))
		if !ok {
			return 0, false
		}
		total += wait + time.Duration(w.Network.link(h).Latency)
	}
	return total, true
}

// wanSpeed returns the speed at which a site's WAN would take a megabit now, or zero if it would refuse it.
func (w *world) wanSpeed(at *site) engine.Bandwidth {
	bytes := float64(engine.Mbit)
	if w.model == mm1Model || w.model == mm2Model {
		bytes = w.formula.up // The formulas know only transfers of this size.
	}
	wait, ok := w.wait(at, wanUp, bytes)
	if !ok {
		return 0
	}
	return engine.Bandwidth(bytes / engine.Seconds(wait))
}

// bytes returns how much the task sends over a hop.
func (t *task) bytes(h hop) float64 {
	if h.upward() {
		return t.Upload
	}
	return t.Download
}
