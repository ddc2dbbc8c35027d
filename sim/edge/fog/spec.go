// Package fog simulates iFogSim's model: a tree of nodes with sensors and actuators, and an
// application whose modules pass tuples along it.
package fog

import "github.com/simdc/deviceflow/sim/edge/engine"

// Spec is the `fog` part of a scenario. Every combination of the nodes' counts and Placements is a case.
type Spec struct {
	Nodes []Node `json:"nodes,omitempty"`
	// Topology names a JSON file of iFogSim's, from which the scenario's loader fills Nodes.
	Topology string          `json:"topology,omitempty"`
	Start    engine.Duration `json:"start,omitempty"` // sensors first emit one interval after it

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
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"` // an earlier kind; the first is the root, and has none
	Count  []int  `json:"count,omitempty"`  // under each parent; default 1; several make a sweep
	engine.Machine
	// Uplink's latency, jitter and loss hold in both directions; its bandwidth only upwards.
	Uplink    engine.Link      `json:"uplink,omitzero"`
	Downlink  engine.Bandwidth `json:"downlink,omitempty"` // shared by all its children
	Sensors   []Sensor         `json:"sensors,omitempty"`
	Actuators []Actuator       `json:"actuators,omitempty"`
}

// A Sensor emits a tuple on each edge that starts at its type.
type Sensor struct {
	Type      string          `json:"type"`
	Every     engine.Duration `json:"every"`
	Deviation engine.Duration `json:"deviation,omitempty"` // makes the interval normal
	Jitter    engine.Duration `json:"jitter,omitempty"`    // makes it uniform, this far either way
	Latency   engine.Duration `json:"latency,omitempty"`
}

// An Actuator takes the tuples of the edges that end at its type.
type Actuator struct {
	Type    string          `json:"type"`
	Latency engine.Duration `json:"latency,omitempty"`
}

// A Module is a stage of the application. A file may give just the name.
type Module struct {
	Name string   `json:"name"`
	Pin  []string `json:"pin,omitempty"` // names of nodes that always hold it; * matches any text
}

// Shorthand implements strict.Shorthander.
func (m *Module) Shorthand(name string) { m.Name = name }

// An Edge carries one type of tuple from a sensor or module to a module or actuator.
type Edge struct {
	Tuple  string      `json:"tuple,omitempty"` // default, from a sensor: its type
	From   string      `json:"from"`
	To     string      `json:"to"`
	Down   bool        `json:"down,omitempty"`   // away from the root; true of any to an actuator
	Length float64     `json:"length,omitempty"` // MI of work at the destination
	Size   engine.Size `json:"size,omitempty"`

	// A module sends one for each tuple of the types in Per that it finishes, or one Every so often.
	Per         []string        `json:"per,omitempty"`
	Selectivity *engine.Share   `json:"selectivity,omitempty"` // the chance that it does; default 1
	Every       engine.Duration `json:"every,omitempty"`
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
