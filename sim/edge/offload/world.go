package offload

import (
	"context"
	"io"
	"math/rand/v2"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// The kinds of event.
const (
	createEvent  engine.Kind = iota // a device makes a task; the id is the device
	moveEvent                       // a device moves to another site; the id is the device
	crossedEvent                    // a task reaches the end of a hop; the id is the task
	wakeEvent                       // a VM may have finished tasks; the id is the VM
)

// A world is the state of one run.
type world struct {
	*system
	*engine.Engine
	policy Policy

	// Each use of chance has its own stream, so that a policy's choices do not change the load or the movement.
	workload, movement, links, choices, scoring *rand.Rand

	devices    []device
	siteStates []site
	vms        []vm
	// devicePools has a pool for each device. It is nil if devices run no tasks.
	devicePools []pool
	// cloudPool is nil if the architecture has no cloud.
	cloudPool *pool
	tiers     [len(tierNames)]tierStats
	// manUp and manDown are the state of the link between the sites.
	manUp, manDown sharedHop
	// present lists the tiers that have VMs.
	present []Tier

	tasks engine.Slab[task]
	// nextID is the next Task.ID.
	nextID int64
	stats  stats

	// These buffers are reused, so that an event allocates nothing.
	finished        []int32
	outcome         Outcome
	values          [len(variables)]float64
	conditionValues []float64
}

// A site is the state of one site in a run.
type site struct {
	// deviceCount is the number of devices that are at the site now.
	deviceCount int
	// pool has the VMs that tasks at this site may use. With an orchestrator, all sites share one pool.
	pool         *pool
	transmitters [siteHops]engine.Transmitter
	// wlanTransfers and wanTransfers count the transfers that are under way, for the measured model.
	wlanTransfers, wanTransfers int32
}

// run simulates one case once.
func (s *system) run(
	ctx context.Context, o engine.Options, layout architecture, p policyMaker, setting Setting,
) (_ *engine.Record, err error) {
	e := engine.New(o)
	w := &world{
		system:   s,
		Engine:   e,
		workload: e.Stream(0),
		movement: e.Stream(1),
		links:    e.Stream(2),
		choices:  e.Stream(3),
		scoring:  e.Stream(5), // Stream 4 is the policy's.
	}
	w.conditionValues = make([]float64, len(conditionVariables))
	w.stats.apps = make([]tally, len(s.apps))
	w.build(layout, setting.Devices)
	w.populate(setting.Devices)

	setting.Rand = e.Stream(4)
	if w.policy, err = p.make(ctx, setting); err != nil {
		return nil, err
	}
	if closer, ok := w.policy.(io.Closer); ok {
		defer func() {
			if closeErr := closer.Close(); err == nil {
				err = closeErr
			}
		}()
	}
	var groups []*engine.Group
	for _, t := range w.present {
		groups = append(groups, &w.tiers[t].Group)
	}
	if err := e.Run(ctx, w, groups); err != nil {
		return nil, err
	}
	return w.record(), nil
}

// build makes the machines of every tier.
func (w *world) build(layout architecture, devices int) {
	if w.device != nil {
		w.devicePools = make([]pool, devices)
	}
	// Pools hold parts of w.vms, so its array must never be reallocated.
	w.vms = make([]vm, 0, len(w.devicePools)+w.edgeVMs+w.cloudVMs)
	if w.device != nil {
		own := []hostDesign{{count: 1, design: w.device, vms: []VMSpec{{CPU: w.Device.CPU}}}}
		for i := range w.devicePools {
			w.addHosts(&w.devicePools[i], Device, -1, own)
			w.devicePools[i].open()
		}
	}
	w.siteStates = make([]site, len(w.sites))
	edge := &pool{}
	for i, design := range w.sites {
		w.siteStates[i].pool = edge
		w.addHosts(edge, Edge, int32(i), design.hosts)
		if !layout.orchestrated || i == len(w.sites)-1 { // With an orchestrator, one pool takes the hosts of all sites.
			edge.open()
			edge = &pool{}
		}
	}
	if layout.cloud {
		w.cloudPool = &pool{}
		w.addHosts(w.cloudPool, Cloud, -1, w.cloud)
		w.cloudPool.open()
	}
	for t := range w.tiers {
		w.tiers[t].Name = tierNames[t]
		if w.tiers[t].vms > 0 {
			w.present = append(w.present, Tier(t))
		}
	}
}

// addHosts adds hosts to the pool that is being filled.
func (w *world) addHosts(p *pool, tier Tier, site int32, hosts []hostDesign) {
	if len(p.vms) == 0 {
		p.first = int32(len(w.vms))
	}
	nextSlot := func() int32 { return int32(len(w.vms)) - p.first }
	for _, h := range hosts {
		for range h.count {
			node := w.tiers[tier].Add(h.design)
			first := nextSlot()
			for _, spec := range h.vms {
				for range countOrOne(spec.Count) {
					w.vms = append(w.vms, vm{
						Processor: w.NewProcessor(node, spec.CPU, 1, wakeEvent, int32(len(w.vms))),
						size:      spec.CPU,
						pool:      p,
						slot:      nextSlot(),
						host:      int32(len(p.hosts)),
						site:      site,
					})
					w.tiers[tier].vms++
				}
			}
			p.hosts = append(p.hosts, host{first: first, end: nextSlot(), cursor: first})
		}
	}
	p.vms = w.vms[p.first:]
}

// poolFor returns the VMs of a tier that a task could use from where its device is now, or nil.
func (w *world) poolFor(t *task, tier Tier) *pool {
	switch {
	case tier == Device && w.devicePools != nil:
		return &w.devicePools[t.Device]
	case tier == Edge:
		if p := w.siteStates[w.devices[t.Device].site].pool; len(p.vms) > 0 {
			return p
		}
	case tier == Cloud:
		return w.cloudPool
	}
	return nil
}

// Handle implements engine.Model.
func (w *world) Handle(kind engine.Kind, id int32) {
	switch kind {
	case createEvent:
		w.create(id)
	case moveEvent:
		w.move(id)
	case crossedEvent:
		w.afterHop(id)
	case wakeEvent:
		w.finished = w.vms[id].Wake(w.finished[:0])
		for _, done := range w.finished {
			w.finish(done)
		}
	}
}
