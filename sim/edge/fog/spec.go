// Package fog simulates iFogSim's model: a tree of nodes with sensors and actuators, and an
// application whose modules pass tuples along it.
//
// It serves the deviceflow command, and its names may change in any release.
package fog

import "github.com/simdc/deviceflow/sim/edge/engine"

// Spec is the `fog` part of a scenario. Every combination of the nodes' counts and Placements is a case.
type Spec struct {
	Nodes []Node `json:"nodes,omitempty"`
	// Topology names a JSON file of iFogSim's, from which the scenario's loader fills Nodes.
	Topology string `json:"topology,omitempty"`
	// Start delays the sensors, which first emit one interval after it.
	Start engine.Duration `json:"start,omitempty"`

	Modules    []Module    `json:"modules"`
	Edges      []Edge      `json:"edges"`
	Loops      []Loop      `json:"loops,omitempty"`
	Placements []Placement `json:"placements,omitempty"` // default edge_ward
	// Replies is "flooded" (default), which copies a downward tuple to every child as iFogSim does,
	// or "routed", which sends it only towards the instance that it answers.
	Replies string `json:"replies,omitempty"`
}

// Node describes one kind of node in the tree.
type Node struct {
	Name string `json:"name"`
	// Parent names an earlier kind of node. The first kind is the root, and has no parent.
	Parent string `json:"parent,omitempty"`
	// Count is how many such nodes each parent has. The default is 1, and several counts make a sweep.
	Count []int `json:"count,omitempty"`
	engine.Machine
	// Uplink's latency, jitter and loss hold in both directions; its bandwidth only upwards.
	Uplink engine.Link `json:"uplink,omitzero"`
	// Downlink is the bandwidth that the node's children share.
	Downlink  engine.Bandwidth `json:"downlink,omitempty"`
	Sensors   []Sensor         `json:"sensors,omitempty"`
	Actuators []Actuator       `json:"actuators,omitempty"`
}

// A Sensor emits a tuple on each edge that starts at its type.
type Sensor struct {
	Type  string          `json:"type"`
	Every engine.Duration `json:"every"`
	// Deviation gives the interval a normal distribution around Every.
	Deviation engine.Duration `json:"deviation,omitempty"`
	// Jitter gives the interval a uniform distribution, up to this far from Every either way.
	Jitter  engine.Duration `json:"jitter,omitempty"`
	Latency engine.Duration `json:"latency,omitempty"`
}

// An Actuator takes the tuples of the edges that end at its type.
type Actuator struct {
	Type    string          `json:"type"`
	Latency engine.Duration `json:"latency,omitempty"`
}

// A Module is a stage of the application. A file may give just the name.
type Module struct {
	Name string `json:"name"`
	// Pin names the nodes that always hold the module. In a name, * matches any text.
	Pin []string `json:"pin,omitempty"`
}

// Shorthand implements strict.Shorthander.
func (m *Module) Shorthand(name string) { m.Name = name }

// An Edge carries one type of tuple from a sensor or module to a module or actuator.
type Edge struct {
	// Tuple names the tuples. On an edge from a sensor, the default is the sensor's type.
	Tuple string `json:"tuple,omitempty"`
	From  string `json:"from"`
	To    string `json:"to"`
	// Down sends the tuples away from the root. An edge to an actuator always does.
	Down bool `json:"down,omitempty"`
	// Length is the MI of work that a tuple causes at its destination.
	Length float64     `json:"length,omitempty"`
	Size   engine.Size `json:"size,omitempty"`

	// Per names the causes: the module sends a tuple on this edge for each tuple of these types that it finishes.
	Per []string `json:"per,omitempty"`
	// Selectivity is the chance that a tuple which is due is really sent. The default is 1.
	Selectivity *engine.Share `json:"selectivity,omitempty"`
	// Every makes the edge periodic, in place of Per.
	Every engine.Duration `json:"every,omitempty"`
}

// A Loop is a path whose delay is measured.
type Loop struct {
	Name string   `json:"name"`
	Path []string `json:"path"`
}

// A Placement is "edge_ward", "cloud_only", or a name for Modules. A file may give just the name.
type Placement struct {
	Name string `json:"name"`
	// Modules gives the nodes of some modules, in place of their pins. Others without pins go to the root.
	Modules map[string][]string `json:"modules,omitempty"`
}

// Shorthand implements strict.Shorthander.
func (p *Placement) Shorthand(name string) { p.Name = name }
