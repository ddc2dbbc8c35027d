package engine

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
)

// CPU is the size of a processor.
type CPU struct {
	Cores int     `json:"cores,omitempty"` // default 1
	MIPS  float64 `json:"mips,omitempty"`  // of each core
}

func (c CPU) cores() float64 { return float64(max(c.Cores, 1)) }

// Capacity returns the MIPS of all cores together.
func (c CPU) Capacity() float64 { return c.cores() * c.MIPS }

// Check refuses a processor that could do no work.
func (c CPU) Check() error {
	return cmp.Or(Within("cores", c.Cores, 0, 1<<20), Positive("mips", c.MIPS))
}

// Machine describes a computer in any tier.
type Machine struct {
	CPU
	Power Power `json:"power,omitzero"`
	Price Price `json:"price,omitzero"`
}

// Price is what the use of a machine costs. The three parts add up.
type Price struct {
	PerSecond float64 `json:"per_second,omitempty"` // at full use, and less in proportion
	PerMI     float64 `json:"per_mi,omitempty"`
	PerMB     float64 `json:"per_mb,omitempty"` // taken in or given out by the work done here
}

// A Design is a checked Machine, which any number of nodes and runs can share.
type Design struct {
	capacity float64
	watts    func(utilisation float64) float64
	perMI    float64
	perByte  float64
}

// Compile checks m. It draws the given power if it names none.
func (m Machine) Compile(standard Power) (*Design, error) {
	if err := m.Check(); err != nil {
		return nil, err
	}
	watts, err := m.Power.compile(standard)
	p := m.Price
	err = cmp.Or(strict.At("power", err), strict.At("price", cmp.Or(
		NotNegative("per_second", p.PerSecond), NotNegative("per_mi", p.PerMI), NotNegative("per_mb", p.PerMB))))
	if err != nil {
		return nil, err
	}
	return &Design{capacity: m.Capacity(), watts: watts, perMI: p.PerMI + p.PerSecond/m.Capacity(), perByte: p.PerMB / 1e6}, nil
}

// A Node is one machine in one run. It meters what its processors do.
type Node struct {
	design *Design
	busy   float64 // MIPS
	watts  float64
	since  time.Duration

	work, joules, bytes float64
}

// Watts returns what the node would draw with more MIPS in use than now.
func (n *Node) Watts(more float64) float64 {
	// Rounding in the sum of processors' changes can carry busy a hair past either end.
	switch u := (n.busy + more) / n.design.capacity; {
	case u < 1e-9:
		return n.design.watts(0)
	case u > 1-1e-9:
		return n.design.watts(1)
	default:
		return n.design.watts(u)
	}
}

// Cost returns the price of so much work and traffic here.
func (n *Node) Cost(mi, bytes float64) float64 { return mi*n.design.perMI + bytes*n.design.perByte }

// Carry notes traffic that is to be paid for.
func (n *Node) Carry(bytes float64) { n.bytes += bytes }

func (n *Node) use(now time.Duration, more float64) {
	n.meter(now)
	n.watts = n.Watts(more)
	if n.busy += more; n.busy < 1e-9*n.design.capacity {
		n.busy = 0
	}
}

func (n *Node) meter(now time.Duration) {
	passed := Seconds(now - n.since)
	n.work, n.joules, n.since = n.work+n.busy*passed, n.joules+n.watts*passed, now
}

// A Group is nodes that are reported together, such as a tier.
type Group struct {
	Name     string
	Timeline Timeline

	nodes    []*Node
	capacity float64
	warmAt   time.Duration
	first    reading // at the end of the warm-up
	last     reading // at the latest sample
	lastAt   time.Duration
}

type reading struct{ work, joules, cost float64 }

// Add makes a node in the group.
func (g *Group) Add(d *Design) *Node {
	n := &Node{design: d, watts: d.watts(0)}
	g.nodes, g.capacity = append(g.nodes, n), g.capacity+d.capacity
	return n
}

func (g *Group) read(now time.Duration) (r reading) {
	for _, n := range g.nodes {
		n.meter(now)
		r = reading{r.work + n.work, r.joules + n.joules, r.cost + n.Cost(n.work, n.bytes)}
	}
	return r
}

func (g *Group) warm(now time.Duration) { g.first, g.warmAt = g.read(now), now }

func (g *Group) sample(from, now time.Duration) error {
	r, t := g.read(now), &g.Timeline
	if math.IsNaN(r.joules) {
		return fmt.Errorf("the power of %s is not a number of watts at some utilisation that the run met", g.Name)
	}
	t.Name = g.Name
	t.Time = append(t.Time, now.Seconds())
	t.Utilisation = append(t.Utilisation, 100*(r.work-g.last.work)/g.capacity/(now-from).Seconds())
	t.Energy = append(t.Energy, r.joules)
	g.last, g.lastAt = r, now
	return nil
}

// Usage is what a group used after the warm-up.
type Usage struct {
	Nodes       int
	Utilisation float64 // percent of all its MIPS
	Energy      float64 // joules
	Cost        float64
}

// Usage is for a run that has ended.
func (g *Group) Usage() Usage {
	return Usage{
		Nodes:       len(g.nodes),
		Utilisation: 100 * (g.last.work - g.first.work) / g.capacity / (g.lastAt - g.warmAt).Seconds(),
		Energy:      g.last.joules - g.first.joules,
		Cost:        g.last.cost - g.first.cost,
	}
}
