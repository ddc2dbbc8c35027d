package offload

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// The kinds of event, and what their ids are.
const (
	creates engine.Kind = iota // a device
	moves                      // a device
	crossed                    // a task, which has passed a hop
	wakes                      // a VM
)

// A world is one run.
type world struct {
	*system
	*engine.Engine
	policy Policy

	workload, movement, links, choices, scoring *rand.Rand

	devices []device
	places  []site
	vms     []vm
	local   []pool // by device, if they can run tasks
	remote  *pool  // the cloud, if the architecture has it
	tiers   [len(tierNames)]tier
	present []Tier

	tasks    engine.Slab[task]
	serial   int64
	finished []int32                 // reused
	outcome  Outcome                 // reused
	values   [len(variables)]float64 // reused
	stats    stats
}

type site struct {
	heads        int
	pool         *pool
	transmitters [hops]engine.Transmitter
}

func (s *system) run(ctx context.Context, o engine.Options, architecture int, p policyMaker, setting Setting) (_ *engine.Record, err error) {
	e := engine.New(o)
	w := &world{system: s, Engine: e, workload: e.Stream(0), movement: e.Stream(1), links: e.Stream(2), choices: e.Stream(3), scoring: e.Stream(5)}
	w.stats.apps = make([]tally, len(s.apps))
	w.build(architecture, setting.Devices)
	w.populate(setting.Devices)

	setting.Rand = e.Stream(4)
	if w.policy, err = p.make(ctx, setting); err != nil {
		return nil, err
	}
	if closer, ok := w.policy.(io.Closer); ok {
		defer func() { err = cmp.Or(err, closer.Close()) }()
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
func (w *world) build(architecture, devices int) {
	if w.device != nil {
		w.local = make([]pool, devices)
	}
	// Pools hold parts of vms, so it must never move.
	w.vms = make([]vm, 0, len(w.local)+w.edgeVMs+w.cloudVMs)
	if w.device != nil {
		own := []hostDesign{{count: 1, design: w.device, vms: []VMSpec{{CPU: w.Device.CPU}}}}
		for i := range w.local {
			w.install(&w.local[i], Device, -1, own)
			w.local[i].open()
		}
	}
	w.places = make([]site, len(w.sites))
	edge := &pool{}
	for i, design := range w.sites {
		w.places[i].pool = edge
		w.install(edge, Edge, int32(i), design.hosts)
		if architecture != orchestrated || i == len(w.sites)-1 {
			edge.open()
			edge = &pool{}
		}
	}
	if architecture != singleTier {
		w.remote = &pool{}
		w.install(w.remote, Cloud, -1, w.cloud)
		w.remote.open()
	}
	for t := range w.tiers {
		if w.tiers[t].Name = tierNames[t]; w.tiers[t].vms > 0 {
			w.present = append(w.present, Tier(t))
		}
	}
}

// install adds hosts to the pool that is being filled.
func (w *world) install(p *pool, tier Tier, site int32, hosts []hostDesign) {
	if len(p.vms) == 0 {
		p.first = int32(len(w.vms))
	}
	slots := func() int32 { return int32(len(w.vms)) - p.first }
	for _, h := range hosts {
		for range h.count {
			node, first := w.tiers[tier].Add(h.design), slots()
			for _, spec := range h.vms {
				for range howMany(spec.Count) {
					w.vms = append(w.vms, vm{
						Processor: w.NewProcessor(node, spec.CPU, 1, wakes, int32(len(w.vms))),
						size:      spec.CPU, pool: p, slot: slots(), host: int32(len(p.hosts)), site: site,
					})
					w.tiers[tier].vms++
				}
			}
			p.hosts = append(p.hosts, host{first: first, end: slots(), cursor: first})
		}
	}
	p.vms = w.vms[p.first:]
}

// poolFor returns the VMs of a tier that a task could use from where its device is now, or nil.
func (w *world) poolFor(t *task, tier Tier) *pool {
	switch {
	case tier == Device && w.local != nil:
		return &w.local[t.Device]
	case tier == Edge:
		if p := w.places[w.devices[t.Device].site].pool; len(p.vms) > 0 {
			return p
		}
	case tier == Cloud:
		return w.remote
	}
	return nil
}

// Handle implements engine.Model.
func (w *world) Handle(kind engine.Kind, id int32) {
	switch kind {
	case creates:
		w.create(id)
	case moves:
		w.move(id)
	case crossed:
		w.cross(id)
	case wakes:
		w.finished = w.vms[id].Wake(w.finished[:0])
		for _, done := range w.finished {
			w.finish(done)
		}
	}
}
