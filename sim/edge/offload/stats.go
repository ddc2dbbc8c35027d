package offload

import (
	"math"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

type stats struct {
	created float64 // after the warm-up
	all     tally
	apps    []tally

	// The tasks whose result came back, in time or not, and sums over them.
	returned, delay, network, energy float64
}

// A tally counts fates, and sums the times of completed tasks.
type tally struct {
	fates               [fates]float64
	processing, network float64
}

type tier struct {
	engine.Group
	tally
	vms int

	booked      float64 // in VMs
	load        float64 // its integral over seconds, from counted until since
	from, since time.Duration
}

func (t *tier) book(now time.Duration, more float64) {
	t.load += t.booked * engine.Seconds(now-t.since)
	t.booked, t.since = t.booked+more, now
}

// Warm implements engine.Model.
func (w *world) Warm() {
	if w.AsPublished { // EdgeCloudSim's load includes the warm-up
		return
	}
	for i := range w.tiers {
		t := &w.tiers[i]
		t.load, t.from, t.since = 0, w.Now, w.Now
	}
}

func (w *world) count(t *task, o *Outcome) {
	w.countFate(t, o)
	if s := &w.stats; o.Fate == Completed || o.Fate == Late {
		s.returned, s.delay, s.network, s.energy = s.returned+1, s.delay+o.Delay, s.network+o.Network, s.energy+o.Energy
	}
}

func (w *world) countFate(t *task, o *Outcome) {
	w.stats.all.add(o)
	w.stats.apps[w.devices[t.Device].app].add(o)
	if t.tier != Nowhere {
		w.tiers[t.tier].add(o)
	}
}

// countBacklog is for the tasks still under way at the end. Those past their deadline have failed:
// to leave them out would flatter a system the more, the further it falls behind.
func (w *world) countBacklog() (unfinished float64) {
	for t := range w.tasks.All() {
		if t.counted && t.overdue(w.Now) {
			w.countFate(t, &Outcome{Fate: Late})
		} else if t.counted {
			unfinished++
		}
	}
	return unfinished
}

func (t *tally) add(o *Outcome) {
	if t.fates[o.Fate]++; o.Fate == Completed {
		t.processing, t.network = t.processing+o.Processing, t.network+o.Network
	}
}

func (t *tally) tasks() (sum float64) {
	for _, n := range t.fates {
		sum += n
	}
	return sum
}

func (t *tally) report(add func(string, float64)) {
	tasks, completed := t.tasks(), t.fates[Completed]
	add("tasks", tasks)
	add("failed_percent", 100*(tasks-completed)/tasks)
	add("service_time", (t.processing+t.network)/completed)
	add("processing_time", t.processing/completed)
	add("network_delay", t.network/completed)
}

func (w *world) record() *engine.Record {
	r, s := &engine.Record{}, &w.stats
	whole, unfinished := r.Row("", ""), w.countBacklog()
	s.all.report(whole)
	for fate := NoCapacity; fate < fates; fate++ {
		r.Row("failures", "")(fate.String()+"_percent", 100*s.all.fates[fate]/s.all.tasks())
	}
	var energy, cost float64
	for _, name := range w.present {
		t, add := &w.tiers[name], r.Row("tiers", name.String())
		used := t.Usage()
		t.book(w.Now, 0)
		t.report(add)
		add("load_percent", 100*max(t.load, 0)/float64(t.vms)/(w.Now-t.from).Seconds())
		add("utilisation_percent", used.Utilisation)
		add("energy", used.Energy)
		add("cost", used.Cost)
		energy, cost = energy+used.Energy, cost+used.Cost
		r.Timelines = append(r.Timelines, t.Timeline)
	}
	for i := range w.apps {
		s.apps[i].report(r.Row("applications", w.apps[i].Name))
	}
	whole("energy", energy)
	whole("cost", cost)
	whole("created", s.created)
	whole("unfinished", unfinished)
	whole("unfinished_percent", 100*unfinished/s.created)
	w.reportAsArticle(r.Row(ArticleSection, ""))
	return r
}

// ArticleSection holds figures under the keys of the offloading design for CloudSim Plus.
const ArticleSection = "article"

func (w *world) reportAsArticle(add func(string, float64)) {
	s := &w.stats
	add("taskSuccessRate", s.all.fates[Completed]/s.all.tasks())
	add("avgTaskTotalDelay", s.delay/s.returned)
	add("avgTaskTotalEnergy", s.energy/s.returned)
	add("avgTaskNetworkDelay", s.network/s.returned)
	for i, title := range [...]string{Device: "Device", Edge: "Edge", Cloud: "Cloud"} {
		t, utilisation, energy := &w.tiers[i], math.NaN(), math.NaN()
		if t.vms > 0 {
			used := t.Usage()
			utilisation, energy = used.Utilisation, used.Energy/float64(used.Nodes)
		}
		add("avg"+title+"Utilization", utilisation)
		add("avg"+title+"EnergyConsume", energy)
		add(t.Name+"TaskExecuted", t.tasks())
		add(t.Name+"TaskSuccessExecuted", t.fates[Completed])
	}
}
