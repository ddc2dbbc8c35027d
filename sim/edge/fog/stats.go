package fog

import (
	"math"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A fate is the one way in which a tuple, or a copy of one, ends.
type fate int

const (
	executed   fate = iota // a module finished the tuple
	actuated               // the tuple reached an actuator
	discarded              // the tuple was a flooded copy for another instance
	stranded               // the tuple's module lies in the other direction
	lost                   // a link lost the tuple
	unfinished             // the run ended first
	fateCount
)

// stats are a run's counts, which leave out the warm-up.
type stats struct {
	created        float64
	fates          [fateCount]float64
	execution      []engine.Mean // by edge
	delay, network []engine.Mean // by loop

	// bytes counts what was sent between nodes. byteSeconds weighs each byte by its link's latency.
	bytes, byteSeconds float64
}

func (s *stats) create(t *tuple) {
	if t.counted {
		s.created++
	}
}

func (s *stats) count(t *tuple, f fate) {
	if t.counted {
		s.fates[f]++
	}
}

// record returns the figures of a run that has ended.
func (w *world) record() *engine.Record {
	r := &engine.Record{}
	s := &w.stats
	for t := range w.tuples.All() {
		s.count(t, unfinished)
	}
	failed := s.fates[stranded] + s.fates[lost]
	tasks := s.fates[executed] + s.fates[actuated] + failed
	delay, network := math.NaN(), math.NaN()
	if len(w.loops) > 0 {
		delay, network = s.delay[0].Seconds(), s.network[0].Seconds()
	}
	whole, failures := r.Row("", ""), r.Row("failures", "")
	whole("tasks", tasks)
	whole("failed_percent", 100*failed/tasks)
	whole("service_time", delay)
	whole("network_delay", network)
	whole("network_usage", s.byteSeconds/(w.Duration-w.WarmUp).Seconds())
	failures("lost_percent", 100*s.fates[lost]/tasks)
	failures("stranded_percent", 100*s.fates[stranded]/tasks)

	for i, l := range w.loops {
		add := r.Row("loops", l.Name)
		add("finished", s.delay[i].Count)
		add("delay", s.delay[i].Seconds())
		add("network_delay", s.network[i].Seconds())
	}
	var energy, cost float64
	for _, g := range w.groups {
		add := r.Row("nodes", g.Name)
		used := g.Usage()
		add("count", float64(used.Nodes))
		add("utilisation_percent", used.Utilisation)
		add("energy", used.Energy)
		add("cost", used.Cost)
		energy += used.Energy
		cost += used.Cost
		r.Timelines = append(r.Timelines, g.Timeline)
	}
	for i, e := range w.edges {
		if e.to != none {
			add := r.Row("tuples", e.Tuple)
			add("executed", s.execution[i].Count)
			add("processing_time", s.execution[i].Seconds())
		}
	}
	whole("energy", energy)
	whole("cost", cost)
	whole("bytes", s.bytes)
	whole("created", s.created)
	whole("discarded", s.fates[discarded])
	whole("unfinished", s.fates[unfinished])
	whole("unfinished_percent", 100*s.fates[unfinished]/s.created)
	return r
}
