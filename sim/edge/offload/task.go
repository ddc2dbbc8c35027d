package offload

import (
	"fmt"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A task is one under way.
type task struct {
	Task
	app     *application
	vm      *vm // once it has one
	created time.Duration
	started time.Duration
	running time.Duration
	watts   float64 // of its host when it started
	route   int32   // the site whose links it is using
	tier    Tier
	hop     hop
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
			ID: w.serial, Application: app.Name, Device: int(deviceID), Site: int(d.site), Time: engine.Seconds(w.Now),
			Length: app.Length, Upload: float64(app.Upload), Download: float64(app.Download),
			Cores: app.Cores, Deadline: engine.Seconds(time.Duration(app.Deadline)),
		},
		app: app, created: w.Now, route: d.site, counted: w.Now >= w.WarmUp,
	}
	if !app.Fixed {
		t.Length *= w.workload.ExpFloat64()
		t.Upload *= w.workload.ExpFloat64()
		t.Download *= w.workload.ExpFloat64()
	}
	w.serial++
	if t.counted {
		w.stats.created++
	}
	w.planTask(deviceID, w.Now)

	tier, err := w.policy.Node(&t.Task, Nodes{w, t})
	switch t.tier = tier; {
	case err != nil:
		w.Fail(err)
	case w.tasks.Full():
		w.Fail(engine.ErrBacklog)
	case tier < Nowhere || tier > Cloud:
		w.Fail(fmt.Errorf("the policy chose tier %d, and there is no such tier", tier))
	case tier == Nowhere || w.tiers[tier].vms == 0:
		t.tier = Nowhere
		w.settle(id, NoCapacity)
	case tier == Device:
		w.start(id)
	default:
		w.send(id, wlanUp)
	}
}

func (w *world) send(id int32, h hop) {
	t := w.tasks.At(id)
	delay, fate := w.transfer(&w.places[t.route], h, t.bytes(h))
	if fate != Completed {
		if w.AsPublished && fate == NoBandwidth && h.upward() && !t.counted { // EdgeCloudSim counts these in the warm-up too
			t.counted = true
			w.stats.created++
		}
		w.settle(id, fate)
		return
	}
	if h == wlanDown && t.tier == Edge && t.vm.site != t.route {
		delay += 2 * time.Duration(w.Network.LAN)
	}
	t.hop = h
	w.After(delay, crossed, id)
}

// cross takes a task on from the far end of a hop.
func (w *world) cross(id int32) {
	switch t := w.tasks.At(id); {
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
		w.settle(id, Moved)
	default:
		w.deliver(id)
	}
}

// start runs a task on the VM that the policy chooses. There is no queue and no second try.
func (w *world) start(id int32) {
	t := w.tasks.At(id)
	p, need := w.poolFor(t, t.tier), t.app.books[t.tier]
	if p == nil {
		w.settle(id, NoCapacity)
		return
	}
	slot, err := w.policy.VM(&t.Task, VMs{w, t, p})
	switch {
	case err != nil:
		w.Fail(err)
	case slot < -1 || slot >= len(p.vms):
		w.Fail(fmt.Errorf("the policy chose VM %d, and there are only %d", slot, len(p.vms)))
	case slot == -1 || p.roomOf(int32(slot)) < need:
		w.settle(id, NoCapacity)
	default:
		t.vm, t.started = &p.vms[slot], w.Now
		w.occupy(t, 1)
		t.vm.Start(0, id, t.Length, t.Cores)
		t.vm.Node.Carry(t.Upload)
		t.watts = t.vm.Node.Watts(0)
	}
}

// occupy books a task's part of its VM, or with a sign of -1 frees it.
func (w *world) occupy(t *task, sign int) {
	p, need := t.vm.pool, t.app.books[t.tier]
	p.take(t.vm.slot, booking(sign)*need)
	share := float64(sign) * need.share()
	p.booked, p.running = p.booked+share, p.running+sign
	w.tiers[t.tier].book(w.Now, share)
}

func (w *world) finish(id int32) {
	t := w.tasks.At(id)
	w.occupy(t, -1)
	t.vm.Node.Carry(t.Download)
	t.running, t.route = w.Now-t.started, w.devices[t.Device].site
	switch t.tier {
	case Device:
		w.deliver(id)
	case Edge:
		w.send(id, wlanDown)
	default:
		w.send(id, wanDown)
	}
}

func (w *world) deliver(id int32) {
	t, fate := w.tasks.At(id), Completed
	if t.overdue(w.Now) {
		fate = Late
	}
	w.settle(id, fate)
}

// settle gives a task its one fate.
func (w *world) settle(id int32, fate Fate) {
	t, o := w.tasks.At(id), &w.outcome
	*o = Outcome{
		Fate: fate, Tier: t.tier, VM: -1,
		Delay: engine.Seconds(w.Now - t.created), Processing: engine.Seconds(t.running), Network: engine.Seconds(w.Now - t.created - t.running),
	}
	if t.vm != nil {
		o.VM, o.Energy = int(t.vm.slot), o.Processing*t.watts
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
