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
	// chosen is nil until the policy has chosen a VM, and vm until the task starts there.
	chosen, vm *vm
	created    time.Duration
	started    time.Duration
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
		w.upload(id)
	}
}

// upload sends a new task on its way. If its VM is chosen first, a task that finds none is never sent.
func (w *world) upload(id int32) {
	t := w.tasks.At(id)
	first := w.hops(t.tier)[0]
	if w.choosesEarly {
		if _, carried := w.wait(&w.siteStates[t.route], first, t.Upload); carried && !w.choose(id) {
			return
		}
	}
	w.send(id, first)
}

// send starts a task, or its result, across a hop.
func (w *world) send(id int32, h hop) {
	t := w.tasks.At(id)
	delay, fate := w.transfer(&w.siteStates[t.route], h, t.bytes(h))
	if fate != Completed {
		if fate == NoBandwidth && h.upward() && !h.onMAN() {
			w.countRefusal(t)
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
	w.countTransfer(&w.siteStates[t.route], t.hop, -1)
	switch {
	case t.hop == wlanUp && t.tier == Cloud:
		w.send(id, wanUp)
	case t.hop.upward():
		if t.tier == Cloud && w.Arrival != nil {
			w.Arrival(w.Now)
		}
		w.start(id)
	case t.hop == manDown, t.hop == wanDown && w.model != measuredModel:
		w.send(id, wlanDown)
	case int(w.devices[t.Device].site) != t.Site:
		w.endTask(id, Moved)
	default:
		w.deliver(id)
	}
}

// choose asks the policy for a task's VM. There is no queue and no second try: a task that gets none has ended.
func (w *world) choose(id int32) (found bool) {
	t := w.tasks.At(id)
	p := w.poolFor(t, t.tier)
	if p == nil {
		w.endTask(id, NoCapacity)
		return false
	}
	slot, err := w.policy.VM(&t.Task, VMs{w, t, p})
	switch {
	case err != nil:
		w.Fail(err)
	case slot < -1 || slot >= len(p.vms):
		w.Fail(fmt.Errorf("the policy chose VM %d, and there are only %d", slot, len(p.vms)))
	case slot == -1 || p.roomOf(int32(slot)) < t.app.books[t.tier]:
		if w.choosesEarly {
			w.countRefusal(t)
		}
		w.endTask(id, NoCapacity)
	default:
		t.chosen = &p.vms[slot]
		return true
	}
	return false
}

// start runs a task that has reached its tier, or first sends it on to its VM's site. A VM that had room
// when it was chosen takes the task, even if others have filled it since.
func (w *world) start(id int32) {
	t := w.tasks.At(id)
	if t.chosen == nil && !w.choose(id) {
		return
	}
	if t.hop == wlanUp && w.crossesMAN(t) {
		w.send(id, manUp)
		return
	}
	t.vm = t.chosen
	t.started = w.Now
	w.occupy(t, 1)
	t.vm.Start(0, id, t.Length, t.Cores)
	t.vm.Node.AddTraffic(t.Upload)
	t.watts = t.vm.Node.Watts(0)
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
	switch {
	case t.tier == Device:
		w.deliver(id)
	case w.crossesMAN(t):
		w.send(id, manDown)
	case t.tier == Edge:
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
