package offload

import (
	"sort"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

type device struct {
	app, site int32
	spellEnds time.Duration // the active spell that its next task falls in
}

func (w *world) populate(count int) {
	w.devices = make([]device, count)
	start := time.Duration(w.Start)
	for i := range w.devices {
		draw := w.workload.Float64()
		app := sort.Search(len(w.apps), func(a int) bool { return draw < w.apps[a].upTo })
		active := time.Duration(w.apps[app].Active)
		opens := start + time.Duration(w.workload.Float64()*float64(active))
		w.devices[i] = device{app: int32(app), spellEnds: opens + active}
		w.planTask(int32(i), opens)
		w.enter(int32(i), w.movement.IntN(len(w.places)), start)
	}
}

// planTask schedules a device's next task. Gaps are exponential, so one that overruns a spell may
// as well go on in the next as be drawn again.
func (w *world) planTask(id int32, from time.Duration) {
	d := &w.devices[id]
	app := &w.apps[d.app]
	at := from + engine.Exponential(w.workload, time.Duration(app.Gap))
	if active, idle := time.Duration(app.Active), time.Duration(app.Idle); idle > 0 && at >= d.spellEnds {
		spells := (at-d.spellEnds)/active + 1
		if spells > w.Duration/idle {
			return
		}
		at += spells * idle
		d.spellEnds += spells * (active + idle)
	}
	w.At(at, creates, id)
}

// move takes a device to any other site.
func (w *world) move(id int32) {
	from := int(w.devices[id].site)
	w.places[from].heads--
	w.enter(id, (from+1+w.movement.IntN(len(w.places)-1))%len(w.places), w.Now)
}

func (w *world) enter(id int32, site int, now time.Duration) {
	w.devices[id].site = int32(site)
	w.places[site].heads++
	if stay := w.sites[site].stay; stay > 0 && len(w.places) > 1 {
		w.At(now+max(engine.Exponential(w.movement, stay), 1), moves, id)
	}
}
