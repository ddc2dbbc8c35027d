package offload

import (
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// ratePeriod is how often the rate of transfers on the MAN is measured afresh, as in EdgeCloudSim.
const ratePeriod = 5 * time.Second

// A sharedHop is the state of one direction of the MAN.
type sharedHop struct {
	// Transmitter is for the sized model, and the other fields for the rest.
	engine.Transmitter
	// period numbers the ratePeriod in which offered is being counted. before is the count of the period before it.
	period          int64
	offered, before float64
}

func (w *world) sharedHop(h hop) *sharedHop {
	if h == manUp {
		return &w.manUp
	}
	return &w.manDown
}

// rate returns the transfers a second that were offered in the last whole period.
func (s *sharedHop) rate(now time.Duration) float64 {
	s.advance(now)
	return s.before / ratePeriod.Seconds()
}

// offer counts a transfer, whether or not the link can carry it.
func (s *sharedHop) offer(now time.Duration) {
	s.advance(now)
	s.offered++
}

func (s *sharedHop) advance(now time.Duration) {
	period := int64(now / ratePeriod)
	if period == s.period {
		return
	}
	s.before = 0
	if period == s.period+1 {
		s.before = s.offered
	}
	s.period = period
	s.offered = 0
}

// manWait takes the MAN for an M/M/1 queue of transfers of the mean size, which come at the rate that was last measured.
func (w *world) manWait(h hop) (time.Duration, bool) {
	if w.Network.MAN.Bandwidth == 0 {
		return 0, true
	}
	wait := 1 / (float64(w.Network.MAN.Bandwidth)/w.formula.size(h) - w.sharedHop(h).rate(w.Now))
	if wait < 0 || wait > engine.Seconds(w.maxWait) {
		return 0, false
	}
	return engine.FromSeconds(wait), true
}

// crossesMAN reports whether the MAN lies between a task's VM and the site whose links the task is using.
func (w *world) crossesMAN(t *task) bool {
	return w.hasMAN && t.tier == Edge && t.chosen.site != t.route
}

var manHops = []hop{manUp, manDown}

// estimateRemote returns the seconds that a task would take to another site and back. A MAN that is overloaded
// counts as the longest wait each way.
func (w *world) estimateRemote(t *task) float64 {
	if !w.hasMAN {
		return 2 * engine.Seconds(time.Duration(w.Network.LAN))
	}
	total, carried := w.estimate(t, manHops)
	if !carried {
		total = 2 * w.maxWait
	}
	return engine.Seconds(total)
}
