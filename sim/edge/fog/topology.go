package fog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A topology is iFogSim's JSON. Its unit of time is taken to be a millisecond, so that its unit of
// work is a thousandth of an MI, and its unit of size a byte.
type topology struct {
	Nodes []topologyNode `json:"nodes"`
	Links []topologyLink `json:"links"`
}

type topologyNode struct {
	Name string `json:"name"`
	Type string `json:"type"`

	MIPS  float64 `json:"mips"`
	RAM   float64 `json:"ram"` // which iFogSim's placement ignores too
	Up    float64 `json:"upBw"`
	Down  float64 `json:"downBw"`
	Level int     `json:"level"`
	Rate  float64 `json:"ratePerMips"`

	SensorType   string  `json:"sensorType"`
	Distribution int     `json:"distribution"`
	Value        float64 `json:"value"`
	Mean         float64 `json:"mean"`
	Deviation    float64 `json:"stdDev"`
	Min          float64 `json:"min"`
	Max          float64 `json:"max"`

	ActuatorType string `json:"actuatorType"`
}

type topologyLink struct {
	Source      string  `json:"source"`
	Destination string  `json:"destination"`
	Latency     float64 `json:"latency"`
}

// The types of node, in the order of their names in a file.
const (
	fogDevice = iota
	sensorNode
	actuatorNode
)

// An importing is a topology on its way to becoming nodes.
type importing struct {
	topology
	names  engine.Names
	types  []int
	nodes  []Node // for fog devices
	linked []bool // to a parent, or to its device
}

// ReadTopology reads one of iFogSim's JSON topologies, which errors call name.
func ReadTopology(name string, data []byte) ([]Node, error) {
	var in importing
	document, err := strict.DecodeLarge(name, data, &in.topology)
	if err != nil {
		return nil, err
	}
	if err := engine.Each("nodes", in.Nodes, in.addNode); err != nil {
		return nil, document.Locate(err)
	}
	if err := engine.Each("links", in.Links, in.addLink); err != nil {
		return nil, document.Locate(err)
	}
	nodes, err := in.tree()
	return nodes, document.Locate(err)
}

func milliseconds(ms float64) engine.Duration { return engine.Duration(engine.FromSeconds(ms / 1000)) }

func (in *importing) addNode(n topologyNode) error {
	kind, err := engine.Choose(n.Type, "FOG_DEVICE", "SENSOR", "ACTUATOR")
	in.types, in.linked = append(in.types, kind), append(in.linked, false)
	in.nodes = append(in.nodes, Node{
		Name: n.Name, Uplink: engine.Link{Bandwidth: engine.Bandwidth(1000 * n.Up)}, Downlink: engine.Bandwidth(1000 * n.Down),
		Machine: engine.Machine{CPU: engine.CPU{MIPS: n.MIPS}, Power: engine.EdgePower, Price: engine.Price{PerMI: 1000 * n.Rate}},
	})
	if err := cmp.Or(strict.At("name", in.names.Declare(n.Name)), strict.At("type", err)); err != nil {
		return err
	}
	switch {
	case kind == fogDevice:
		return cmp.Or(engine.Positive("mips", n.MIPS), engine.NotNegative("upBw", n.Up), engine.NotNegative("downBw", n.Down), engine.NotNegative("ratePerMips", n.Rate))
	case kind == sensorNode && n.SensorType == "":
		return errors.New("a sensor needs its sensorType")
	case kind == actuatorNode && n.ActuatorType == "":
		return errors.New("an actuator needs its actuatorType")
	case kind == sensorNode:
		_, err = n.sensor()
	}
	return err
}

func (n topologyNode) sensor() (Sensor, error) {
	const least, most = 0.001, 1e10 // milliseconds
	s := Sensor{Type: n.SensorType}
	switch n.Distribution {
	case 1:
		s.Every, s.Deviation = milliseconds(n.Mean), milliseconds(n.Deviation)
		return s, cmp.Or(engine.Within("mean", n.Mean, least, most), engine.Within("stdDev", n.Deviation, 0, most))
	case 2:
		s.Every = milliseconds(n.Value)
		return s, engine.Within("value", n.Value, least, most)
	case 3:
		s.Every, s.Jitter = milliseconds((n.Min+n.Max)/2), milliseconds((n.Max-n.Min)/2)
		return s, cmp.Or(engine.Within("max", n.Max, 2*least, most), engine.Within("min", n.Min, 0, n.Max))
	}
	return s, strict.Errorf("distribution", "give 1 (normal), 2 (fixed) or 3 (uniform)")
}

func (in *importing) addLink(l topologyLink) error {
	lower, sourceErr := in.names.Need(l.Source)
	upper, destinationErr := in.names.Need(l.Destination)
	if err := cmp.Or(strict.At("source", sourceErr), strict.At("destination", destinationErr), engine.Within("latency", l.Latency, 0, 1e10)); err != nil {
		return err
	}
	if in.types[upper] != fogDevice || in.types[lower] == fogDevice && in.Nodes[lower].Level < in.Nodes[upper].Level {
		lower, upper = upper, lower
	}
	child, parent, latency := in.Nodes[lower], &in.nodes[upper], milliseconds(l.Latency)
	switch {
	case in.types[upper] != fogDevice:
		return fmt.Errorf("neither %s nor %s is a fog device", l.Source, l.Destination)
	case in.linked[lower]:
		return fmt.Errorf("%s already has a link upwards, and a tree allows one", child.Name)
	case in.types[lower] == sensorNode:
		s, _ := child.sensor() // checked by addNode
		s.Latency = latency
		parent.Sensors = append(parent.Sensors, s)
	case in.types[lower] == actuatorNode:
		parent.Actuators = append(parent.Actuators, Actuator{Type: child.ActuatorType, Latency: latency})
	case child.Level == in.Nodes[upper].Level:
		return fmt.Errorf("%s and %s are both on level %d, so neither is the parent", l.Source, l.Destination, child.Level)
	default:
		in.nodes[lower].Parent, in.nodes[lower].Uplink.Latency = parent.Name, latency
	}
	in.linked[lower] = true
	return nil
}

// tree returns the fog devices, parents first.
func (in *importing) tree() ([]Node, error) {
	var order []int
	for i, kind := range in.types {
		if kind == fogDevice {
			order = append(order, i)
		}
	}
	if len(order) == 0 {
		return nil, errors.New("the topology has no fog device")
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(in.Nodes[a].Level, in.Nodes[b].Level) })
	in.linked[order[root]] = true
	if i := slices.Index(in.linked, false); i >= 0 {
		return nil, strict.Errorf(fmt.Sprintf("nodes[%d]", i), "no link leads from %s towards the root, %s", in.Nodes[i].Name, in.Nodes[order[root]].Name)
	}
	nodes := make([]Node, len(order))
	for i, from := range order {
		nodes[i] = in.nodes[from]
	}
	return nodes, nil
}
