package engine

import (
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
	return strict.FirstError(CheckRange("cores", c.Cores, 0, MaxCores), CheckPositive("mips", c.MIPS))
}

// Machine describes a computer in any tier.
type Machine struct {
	CPU
	Power Power `json:"power,omitzero"`
	Price Price `json:"price,omitzero"`
}

// Price is what the use of a machine costs. The three parts add up.
type Price struct {
	// PerSecond is the price of a second at full use. Less use costs less in proportion.
	PerSecond float64 `json:"per_second,omitempty"`
	// PerMI is the price of a million instructions.
	PerMI float64 `json:"per_mi,omitempty"`
	// PerMB is the price of a megabyte that the work on this machine takes in or gives out.
	PerMB float64 `json:"per_mb,omitempty"`
}

func (p Price) check() error {
	return strict.FirstError(
		CheckNotNegative("per_second", p.PerSecond),
		CheckNotNegative("per_mi", p.PerMI),
		CheckNotNegative("per_mb", p.PerMB),
	)
}

// A Design is a checked Machine, which any number of nodes and runs can share.
type Design struct {
	capacity float64
	watts    func(utilisation float64) float64
	perMI    float64
	perByte  float64
}

// Compile checks m. A machine that gives no power gets defaultPower.
func (m Machine) Compile(defaultPower Power) (*Design, error) {
	if err := m.Check(); err != nil {
		return nil, err
	}
	watts, err := m.Power.compile(defaultPower)
	if err != nil {
		return nil, strict.At("power", err)
	}
	if err := m.Price.check(); err != nil {
		return nil, strict.At("price", err)
	}
	return &Design{
		capacity: m.Capacity(),
		watts:    watts,
		perMI:    m.Price.PerMI + m.Price.PerSecond/m.Capacity(),
		perByte:  m.Price.PerMB / 1e6,
	}, nil
}

// A Node is one machine in one run. It meters what its processors do.
type Node struct {
	design *Design
	// busy is the MIPS in use now, and watts is the power that they draw.
	busy  float64
	watts float64

	// These are the totals up to the time since. The unit of work is MI.
	work, joules, bytes float64
	since               time.Duration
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

// Cost returns the price of some work and traffic on this node.
func (n *Node) Cost(mi, bytes float64) float64 { return mi*n.design.perMI + bytes*n.design.perByte }

// AddTraffic records traffic that is to be paid for.
func (n *Node) AddTraffic(bytes float64) { n.bytes += bytes }

// addLoad changes the MIPS in use from now on. The change may be negative.
func (n *Node) addLoad(now time.Duration, more float64) {
	n.meter(now)
	n.watts = n.Watts(more)
	n.busy += more
	if n.busy < 1e-9*n.design.capacity {
		n.busy = 0
	}
}

// meter brings the totals up to now.
func (n *Node) meter(now time.Duration) {
	elapsed := Seconds(now - n.since)
	n.work += n.busy * elapsed
	n.joules += n.watts * elapsed
	n.since = now
}

// A Group is a set of nodes that are reported together, such as a tier.
type Group struct {
	Name     string
	Timeline Timeline

	nodes    []*Node
	capacity float64

	// first was read at the end of the warm-up, and last at the latest sample.
	first, last     reading
	firstAt, lastAt time.Duration
}

// A reading has the totals of a group's nodes since the start of the run.
type reading struct{ work, joules, cost float64 }

// Add makes a node in the group.
func (g *Group) Add(d *Design) *Node {
	n := &Node{design: d, watts: d.watts(0)}
	g.nodes = append(g.nodes, n)
	g.capacity += d.capacity
	return n
}

func (g *Group) read(now time.Duration) (r reading) {
	for _, n := range g.nodes {
		n.meter(now)
		r.work += n.work
		r.joules += n.joules
		r.cost += n.Cost(n.work, n.bytes)
	}
	return r
}

func (g *Group) endWarmUp(now time.Duration) {
	g.first = g.read(now)
	g.firstAt = now
}

// sample adds a point to the timeline, for the time between from and now.
func (g *Group) sample(from, now time.Duration) error {
	r := g.read(now)
	if math.IsNaN(r.joules) {
		return fmt.Errorf("the power of %s is not a number of watts at some utilisation that the run met", g.Name)
	}
	t := &g.Timeline
	t.Name = g.Name
	t.Time = append(t.Time, now.Seconds())
	t.Utilisation = append(t.Utilisation, 100*(r.work-g.last.work)/g.capacity/(now-from).Seconds())
	t.Energy = append(t.Energy, r.joules)
	g.last = r
	g.lastAt = now
	return nil
}

// Usage is what a group used after the warm-up.
type Usage struct {
	Nodes       int
	Utilisation float64 // percent of all its MIPS
	Energy      float64 // joules
	Cost        float64
}

// Usage returns the group's totals. The run must have ended.
func (g *Group) Usage() Usage {
	return Usage{
		Nodes:       len(g.nodes),
		Utilisation: 100 * (g.last.work - g.first.work) / g.capacity / (g.lastAt - g.firstAt).Seconds(),
		Energy:      g.last.joules - g.first.joules,
		Cost:        g.last.cost - g.first.cost,
	}
}
