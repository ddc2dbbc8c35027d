package offload

import (
	"sort"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A device is one moving device in a run.
type device struct {
	// app and site are indexes into system.apps and system.sites.
	app, site int32
	// activeUntil is the end of the active period in which the device's next task falls.
	activeUntil time.Duration
}

// populate makes the devices, gives each an application and a site, and schedules its first task and move.
func (w *world) populate(count int) {
	w.devices = make([]device, count)
	start := time.Duration(w.Start)
	for i := range w.devices {
		draw := w.workload.Float64()
		app := sort.Search(len(w.apps), func(a int) bool { return draw < w.apps[a].cumulative })
		active := time.Duration(w.apps[app].Active)
		activeFrom := start + time.Duration(w.workload.Float64()*float64(active))
		w.devices[i] = device{app: int32(app), activeUntil: activeFrom + active}
		w.scheduleTask(int32(i), activeFrom)
		w.enter(int32(i), w.movement.IntN(len(w.siteStates)), start)
	}
}

// scheduleTask schedules a device's next task. Gaps are exponential, and so have no memory: a gap that overruns an
// active period simply goes on in the next period, with the idle time added.
func (w *world) scheduleTask(id int32, from time.Duration) {
	d := &w.devices[id]
	app := &w.apps[d.app]
	at := from + engine.Exponential(w.workload, time.Duration(app.Gap))
	active, idle := time.Duration(app.Active), time.Duration(app.Idle)
	if idle > 0 && at >= d.activeUntil {
		idlePeriods := (at-d.activeUntil)/active + 1
		if idlePeriods > w.Duration/idle { // The task falls after the run, and its time could overflow.
			return
		}
		at += idlePeriods * idle
		d.activeUntil += idlePeriods * (active + idle)
	}
	w.At(at, createEvent, id)
}

// move takes a device to any other site.
func (w *world) move(id int32) {
	from := int(w.devices[id].site)
	w.siteStates[from].deviceCount--
	to := (from + 1 + w.movement.IntN(len(w.siteStates)-1)) % len(w.siteStates)
	w.enter(id, to, w.Now)
}

// enter puts a device at a site, and schedules its next move.
func (w *world) enter(id int32, site int, now time.Duration) {
	w.devices[id].site = int32(site)
	w.siteStates[site].deviceCount++
	if stay := w.sites[site].stay; stay > 0 && len(w.siteStates) > 1 {
		w.At(now+max(engine.Exponential(w.movement, stay), 1), moveEvent, id)
	}
}
