package offload

import (
	"math"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// stats are a run's counts of the tasks that were made after the warm-up.
type stats struct {
	created float64
	all     tally
	apps    []tally

	// returned counts the tasks whose result came back, in time or not. The other three are sums over those tasks.
	returned, delay, network, energy float64
}

// A tally counts fates, and sums the times of completed tasks.
type tally struct {
	fates               [fateCount]float64
	processing, network float64
}

// tierStats has the machines and the counts of one tier.
type tierStats struct {
	engine.Group
	tally
	vms int

	// booked is the sum of the running tasks' bookings, in VMs.
	booked float64
	// load is the integral of booked over the seconds between from and until.
	load        float64
	from, until time.Duration
}

// book brings the load up to now, and then adds to what is booked.
func (t *tierStats) book(now time.Duration, more float64) {
	t.load += t.booked * engine.Seconds(now-t.until)
	t.until = now
	t.booked += more
}

// EndWarmUp implements engine.Model.
func (w *world) EndWarmUp() {
	if w.AsPublished { // EdgeCloudSim's load includes the warm-up.
		return
	}
	for i := range w.tiers {
		t := &w.tiers[i]
		t.load = 0
		t.from = w.Now
		t.until = w.Now
	}
}

// countRefusal counts a task that was refused before it left its device even during the warm-up, if the run is as
// published. EdgeCloudSim learns that a task belongs to the warm-up only when the task sets out.
func (w *world) countRefusal(t *task) {
	if w.AsPublished && !t.counted {
		t.counted = true
		w.stats.created++
	}
}

// count adds a task that has ended to the statistics.
func (w *world) count(t *task, o *Outcome) {
	w.countFate(t, o)
	if o.Fate == Completed || o.Fate == Late {
		w.stats.returned++
		w.stats.delay += o.Delay
		w.stats.network += o.Network
		w.stats.energy += o.Energy
	}
}

func (w *world) countFate(t *task, o *Outcome) {
	w.stats.all.add(o)
	w.stats.apps[w.devices[t.Device].app].add(o)
	if t.tier != Nowhere {
		w.tiers[t.tier].add(o)
	}
}

// countBacklog counts the tasks that are still under way at the end. A task past its deadline counts as failed, and
// not as unfinished. Otherwise a system would look better the further it falls behind.
func (w *world) countBacklog() (unfinished float64) {
	for t := range w.tasks.All() {
		if !t.counted {
			continue
		}
		if t.overdue(w.Now) {
			w.countFate(t, &Outcome{Fate: Late})
		} else {
			unfinished++
		}
	}
	return unfinished
}

func (t *tally) add(o *Outcome) {
	t.fates[o.Fate]++
	if o.Fate == Completed {
		t.processing += o.Processing
		t.network += o.Network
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

// record returns the figures of a run that has ended.
func (w *world) record() *engine.Record {
	r := &engine.Record{}
	s := &w.stats
	unfinished := w.countBacklog()
	whole := r.Row("", "")
	s.all.report(func(name string, value float64) {
		// EdgeCloudSim's samples that use the devices leave their tasks out of the mean network delay.
		if name == "network_delay" && w.AsPublished && w.choosesEarly {
			value = s.all.network / (s.all.fates[Completed] - w.tiers[Device].fates[Completed])
		}
		whole(name, value)
	})
	for fate := NoCapacity; fate < fateCount; fate++ {
		r.Row("failures", "")(fate.String()+"_percent", 100*s.all.fates[fate]/s.all.tasks())
	}
	var energy, cost float64
	for _, name := range w.present {
		t := &w.tiers[name]
		add := r.Row("tiers", name.String())
		used := t.Usage()
		t.book(w.Now, 0)
		t.report(add)
		add("load_percent", 100*max(t.load, 0)/float64(t.vms)/(w.Now-t.from).Seconds())
		add("utilisation_percent", used.Utilisation)
		add("energy", used.Energy)
		add("cost", used.Cost)
		energy += used.Energy
		cost += used.Cost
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
		t := &w.tiers[i]
		utilisation, energy := math.NaN(), math.NaN()
		if t.vms > 0 {
			used := t.Usage()
			utilisation = used.Utilisation
			energy = used.Energy / float64(used.Nodes)
		}
		add("avg"+title+"Utilization", utilisation)
		add("avg"+title+"EnergyConsume", energy)
		add(t.Name+"TaskExecuted", t.tasks())
		add(t.Name+"TaskSuccessExecuted", t.fates[Completed])
	}
}
