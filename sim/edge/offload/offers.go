package offload

import (
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// An Offer is what a node or a VM would do for a task, if nothing changed meanwhile. A node's
// estimates are those of its VM with most room.
type Offer struct {
	Tier Tier `json:"tier"`
	// Fits says that there is room for the task, and that the links can carry it.
	Fits bool `json:"fits"`
	// Site is -1 outside the edge.
	Site int `json:"site"`
	// Remote says that the VM is at another site than the device.
	Remote bool `json:"remote"`
	// Load is the share that is booked, from 0 to 1.
	Load float64 `json:"load"`
	// Running is the number of tasks there now.
	Running int `json:"running"`
	// MIPS is the speed of one core.
	MIPS float64 `json:"mips"`

	// Delay is Processing + Network, in seconds.
	Delay      float64 `json:"delay"`
	Processing float64 `json:"processing"`
	// Network, in the offer of a VM, is only the time to another site and back.
	Network float64 `json:"network"`
	Energy  float64 `json:"energy"`
	Cost    float64 `json:"cost"`
}

// Nodes are the places that a new task can go to: its device, the edge and the cloud. The edge is
// the device's site, or with an orchestrator all sites.
type Nodes struct {
	w *world
	t *task
}

// Tiers lists the tiers that the run has. The caller must not change the list.
func (n Nodes) Tiers() []Tier { return n.w.present }

// At returns the offer of a tier.
func (n Nodes) At(tier Tier) Offer {
	p := n.w.poolFor(n.t, tier)
	if p == nil {
		return Offer{Tier: tier, Site: -1}
	}
	o := n.w.offer(n.t, tier, &p.vms[p.worstFit(0)])
	network, carried := n.w.estimateNetwork(n.t, tier)
	o.Fits = o.Fits && carried
	o.Load = max(p.booked, 0) / float64(len(p.vms))
	o.Running = p.running
	o.Network += engine.Seconds(network)
	o.Delay = o.Processing + o.Network
	return o
}

// ByShare is EdgeCloudSim's choice: the cloud for the application's cloud share of tasks, if there
// is a cloud, and otherwise the edge. A system without an edge uses its highest tier.
func (n Nodes) ByShare() Tier {
	switch {
	case n.w.tiers[Edge].vms == 0:
		return n.w.present[len(n.w.present)-1]
	case n.w.cloudPool == nil:
		return Edge
	}
	share := float64(n.t.app.CloudShare)
	if n.w.AsPublished { // EdgeCloudSim draws a whole number from 0 to 100, and compares with ≤.
		share = float64(int(100*share+1e-9)+1) / 101
	}
	if n.w.choices.Float64() < share {
		return Cloud
	}
	return Edge
}

// VMs are the virtual machines of the node that a task has reached. The methods whose names end in Fit
// return the index of a VM, or -1 if they find no room.
type VMs struct {
	w *world
	t *task
	p *pool
}

// Tier returns the tier that the VMs are in.
func (v VMs) Tier() Tier { return v.t.tier }

// Len returns the number of VMs, which is at least one.
func (v VMs) Len() int { return len(v.p.vms) }

// At returns the offer of the VM with the index i.
func (v VMs) At(i int) Offer { return v.w.offer(v.t, v.t.tier, &v.p.vms[i]) }

func (v VMs) need() booking { return v.t.app.books[v.t.tier] }

// FirstFit returns the first VM with room.
func (v VMs) FirstFit() int { return int(v.p.firstFit(0, v.need())) }

// NextFit takes the hosts in turn, and each host's VMs in turn, passing those without room.
func (v VMs) NextFit() int { return int(v.p.nextFit(v.need())) }

// BestFit returns the VM with the least room that is enough.
func (v VMs) BestFit() int { return int(v.p.bestFit(v.need())) }

// WorstFit returns the VM with most room.
func (v VMs) WorstFit() int { return int(v.p.worstFit(v.need())) }

// RandomFit draws one host and one of its VMs. It does not draw again if that VM has no room.
func (v VMs) RandomFit() int {
	h := v.p.hosts[v.w.choices.IntN(len(v.p.hosts))]
	if slot := h.first + v.w.choices.Int32N(h.end-h.first); v.p.roomOf(slot) >= v.need() {
		return int(slot)
	}
	return -1
}

// offer estimates what a VM would do for a task. It leaves out the task's way over the WLAN and the WAN.
func (w *world) offer(t *task, tier Tier, v *vm) Offer {
	rate, more := v.Estimate(t.Cores)
	room := v.pool.roomOf(v.slot)
	o := Offer{
		Tier:       tier,
		Fits:       room >= t.app.books[tier],
		Site:       int(v.site),
		Remote:     tier == Edge && v.site != w.devices[t.Device].site,
		Load:       (wholeVM - room).share(),
		Running:    v.Running(0),
		MIPS:       v.size.MIPS,
		Processing: t.Length / rate,
		Cost:       v.Node.Cost(t.Length*float64(t.Cores), t.Upload+t.Download),
	}
	if o.Remote {
		o.Network = w.estimateRemote(t)
	}
	o.Delay = o.Processing + o.Network
	o.Energy = o.Processing * v.Node.Watts(more)
	return o
}
