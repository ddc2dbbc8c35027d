package offload

import (
	"fmt"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A task is a Task that is under way. It is created, sent up over the hops to its tier, started on a VM,
// finished, and sent down again. Each step may end it with a fate.
type task struct {
	Task
	app *application
	// vm is nil until the task starts.
	vm      *vm
	created time.Duration
	started time.Duration
	// running is how long the task ran. It is zero until the task finishes.
	running time.Duration
	// watts is the power of the host when the task started.
	watts float64
	// route is the site whose links the task is using.
	route int32
	tier  Tier
	// hop is the hop that the task is crossing.
	hop hop
	// counted says that the task is part of the statistics, which leave out the warm-up.
	counted bool
}

func (t *task) overdue(now time.Duration) bool {
	return t.app.Deadline > 0 && now-t.created > time.Duration(t.app.Deadline)
}

// create makes a device's task, and sends it where the policy says.
func (w *world) create(deviceID int32) {
	d := &w.devices[deviceID]
	app := &w.apps[d.app]
	id, t := w.tasks.Add()
	*t = task{
		Task: Task{
			ID:          w.nextID,
			Application: app.Name,
			Device:      int(deviceID),
			Site:        int(d.site),
			Time:        engine.Seconds(w.Now),
			Length:      app.Length,
			Upload:      float64(app.Upload),
			Download:    float64(app.Download),
			Cores:       app.Cores,
			Deadline:    engine.Seconds(time.Duration(app.Deadline)),
		},
		app:     app,
		created: w.Now,
		route:   d.site,
		counted: w.Now >= w.WarmUp,
	}
	if !app.Fixed {
		t.Length *= w.workload.ExpFloat64()
		t.Upload *= w.workload.ExpFloat64()
		t.Download *= w.workload.ExpFloat64()
	}
	w.nextID++
	if t.counted {
		w.stats.created++
	}
	w.scheduleTask(deviceID, w.Now)

	tier, err := w.policy.Node(&t.Task, Nodes{w, t})
	t.tier = tier
	switch {
	case err != nil:
		w.Fail(err)
	case w.tasks.Full():
		w.Fail(engine.ErrBacklog)
	case tier < Nowhere || tier > Cloud:
		w.Fail(fmt.Errorf("the policy chose tier %d, and there is no such tier", tier))
	case tier == Nowhere || w.tiers[tier].vms == 0:
		t.tier = Nowhere
		w.endTask(id, NoCapacity)
	case tier == Device:
		w.start(id)
	default:
		w.send(id, wlanUp)
	}
}

// send starts a task, or its result, across a hop.
func (w *world) send(id int32, h hop) {
	t := w.tasks.At(id)
	delay, fate := w.transfer(&w.siteStates[t.route], h, t.bytes(h))
	if fate != Completed {
		// EdgeCloudSim counts an upload that finds no bandwidth even during the warm-up.
		if w.AsPublished && fate == NoBandwidth && h.upward() && !t.counted {
			t.counted = true
			w.stats.created++
		}
		w.endTask(id, fate)
		return
	}
	if h == wlanDown && t.tier == Edge && t.vm.site != t.route { // The VM is at another site: add the LAN both ways.
		delay += 2 * time.Duration(w.Network.LAN)
	}
	t.hop = h
	w.After(delay, crossedEvent, id)
}

// afterHop takes the next step for a task that has reached the far end of a hop.
func (w *world) afterHop(id int32) {
	t := w.tasks.At(id)
	switch {
	case t.hop == wlanUp && t.tier == Cloud:
		w.send(id, wanUp)
	case t.hop.upward():
		if t.tier == Cloud && w.Arrival != nil {
			w.Arrival(w.Now)
		}
		w.start(id)
	case t.hop == wanDown:
		w.send(id, wlanDown)
	case int(w.devices[t.Device].site) != t.Site:
		w.endTask(id, Moved)
	default:
		w.deliver(id)
	}
}

// start runs a task on the VM that the policy chooses. There is no queue and no second try.
func (w *world) start(id int32) {
	t := w.tasks.At(id)
	p := w.poolFor(t, t.tier)
	if p == nil {
		w.endTask(id, NoCapacity)
		return
	}
	slot, err := w.policy.VM(&t.Task, VMs{w, t, p})
	switch {
	case err != nil:
		w.Fail(err)
	case slot < -1 || slot >= len(p.vms):
		w.Fail(fmt.Errorf("the policy chose VM %d, and there are only %d", slot, len(p.vms)))
	case slot == -1 || p.roomOf(int32(slot)) < t.app.books[t.tier]:
		w.endTask(id, NoCapacity)
	default:
		t.vm = &p.vms[slot]
		t.started = w.Now
		w.occupy(t, 1)
		t.vm.Start(0, id, t.Length, t.Cores)
		t.vm.Node.AddTraffic(t.Upload)
		t.watts = t.vm.Node.Watts(0)
	}
}

// occupy books a task's part of its VM, or with a sign of -1 frees it.
func (w *world) occupy(t *task, sign int) {
	p := t.vm.pool
	need := t.app.books[t.tier]
	p.take(t.vm.slot, booking(sign)*need)
	share := float64(sign) * need.share()
	p.booked += share
	p.running += sign
	w.tiers[t.tier].book(w.Now, share)
}

// finish frees the VM of a task that has run, and sends the result to where the device is now.
func (w *world) finish(id int32) {
	t := w.tasks.At(id)
	w.occupy(t, -1)
	t.vm.Node.AddTraffic(t.Download)
	t.running = w.Now - t.started
	t.route = w.devices[t.Device].site
	switch t.tier {
	case Device:
		w.deliver(id)
	case Edge:
		w.send(id, wlanDown)
	default:
		w.send(id, wanDown)
	}
}

// deliver ends a task whose result has reached its device.
func (w *world) deliver(id int32) {
	fate := Completed
	if w.tasks.At(id).overdue(w.Now) {
		fate = Late
	}
	w.endTask(id, fate)
}

// endTask counts a task's fate, tells the policy, and removes the task.
func (w *world) endTask(id int32, fate Fate) {
	t := w.tasks.At(id)
	o := &w.outcome
	*o = Outcome{
		Fate:       fate,
		Tier:       t.tier,
		VM:         -1,
		Delay:      engine.Seconds(w.Now - t.created),
		Processing: engine.Seconds(t.running),
		Network:    engine.Seconds(w.Now - t.created - t.running),
	}
	if t.vm != nil {
		o.VM = int(t.vm.slot)
		o.Energy = o.Processing * t.watts
		o.Cost = t.vm.Node.Cost(t.Length*float64(t.Cores), t.Upload+t.Download)
	}
	if t.counted {
		w.count(t, o)
	}
	if err := w.policy.Learn(&t.Task, o); err != nil {
		w.Fail(err)
	}
	w.tasks.Remove(id)
}
