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
	RAM   float64 `json:"ram"` // is ignored, as in iFogSim's placement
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

// The distributions of a sensor's interval, as iFogSim numbers them.
const (
	normalDistribution = iota + 1
	fixedDistribution
	uniformDistribution
)

// An importer turns a topology into nodes. Its slices have an element for each of the topology's nodes.
type importer struct {
	topology
	names engine.Names
	types []int
	// nodes has the results. Only the elements for fog devices are used.
	nodes []Node
	// linked says that a fog device has a link to its parent, or a sensor or an actuator to its fog device.
	linked []bool
}

// IsTopology reports whether data has the shape of one of iFogSim's JSON topologies, whatever its values.
func IsTopology(data []byte) bool {
	var shape struct {
		Nodes []map[string]string `json:"nodes"`
		Links []map[string]string `json:"links"`
	}
	_, err := strict.DecodeLarge("", data, &shape)
	return err == nil && len(shape.Nodes) > 0
}

// ReadTopology reads one of iFogSim's JSON topologies. The name is for error messages.
func ReadTopology(name string, data []byte) ([]Node, error) {
	var in importer
	document, err := strict.DecodeLarge(name, data, &in.topology)
	if err != nil {
		return nil, err
	}
	if err := engine.CheckEach("nodes", in.Nodes, in.addNode); err != nil {
		return nil, document.Locate(err)
	}
	if err := engine.CheckEach("links", in.Links, in.addLink); err != nil {
		return nil, document.Locate(err)
	}
	nodes, err := in.tree()
	return nodes, document.Locate(err)
}

func milliseconds(ms float64) engine.Duration { return engine.Duration(engine.FromSeconds(ms / 1000)) }

func (in *importer) addNode(n topologyNode) error {
	if err := in.names.Declare(n.Name); err != nil {
		return strict.At("name", err)
	}
	kind, err := engine.Choose(n.Type, "FOG_DEVICE", "SENSOR", "ACTUATOR")
	if err != nil {
		return strict.At("type", err)
	}
	in.types = append(in.types, kind)
	in.linked = append(in.linked, false)
	in.nodes = append(in.nodes, Node{
		Name:     n.Name,
		Uplink:   engine.Link{Bandwidth: engine.Bandwidth(1000 * n.Up)},
		Downlink: engine.Bandwidth(1000 * n.Down),
		Machine:  engine.Machine{CPU: engine.CPU{MIPS: n.MIPS}, Power: engine.EdgePower, Price: engine.Price{PerMI: 1000 * n.Rate}},
	})
	switch {
	case kind == fogDevice:
		return strict.FirstError(
			engine.CheckPositive("mips", n.MIPS),
			engine.CheckNotNegative("upBw", n.Up),
			engine.CheckNotNegative("downBw", n.Down),
			engine.CheckNotNegative("ratePerMips", n.Rate),
		)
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
	case normalDistribution:
		s.Every = milliseconds(n.Mean)
		s.Deviation = milliseconds(n.Deviation)
		return s, strict.FirstError(engine.CheckRange("mean", n.Mean, least, most), engine.CheckRange("stdDev", n.Deviation, 0, most))
	case fixedDistribution:
		s.Every = milliseconds(n.Value)
		return s, engine.CheckRange("value", n.Value, least, most)
	case uniformDistribution:
		s.Every = milliseconds((n.Min + n.Max) / 2)
		s.Jitter = milliseconds((n.Max - n.Min) / 2)
		return s, strict.FirstError(engine.CheckRange("max", n.Max, 2*least, most), engine.CheckRange("min", n.Min, 0, n.Max))
	}
	return s, strict.Errorf("distribution", "give 1 (normal), 2 (fixed) or 3 (uniform)")
}

// addLink attaches a sensor or an actuator to a fog device, or a fog device to its parent.
func (in *importer) addLink(l topologyLink) error {
	lower, err := in.names.Lookup(l.Source)
	if err != nil {
		return strict.At("source", err)
	}
	upper, err := in.names.Lookup(l.Destination)
	if err != nil {
		return strict.At("destination", err)
	}
	if err := engine.CheckRange("latency", l.Latency, 0, 1e10); err != nil {
		return err
	}
	// A file may give the two ends in either order. Levels count down from the root.
	sourceIsAbove := in.types[lower] == fogDevice && in.Nodes[lower].Level < in.Nodes[upper].Level
	if sourceIsAbove || in.types[upper] != fogDevice {
		lower, upper = upper, lower
	}
	child := in.Nodes[lower]
	parent := &in.nodes[upper]
	latency := milliseconds(l.Latency)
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
		in.nodes[lower].Parent = parent.Name
		in.nodes[lower].Uplink.Latency = latency
	}
	in.linked[lower] = true
	return nil
}

// tree returns the fog devices, parents first.
func (in *importer) tree() ([]Node, error) {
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
		return nil, strict.Errorf(fmt.Sprintf("nodes[%d]", i),
			"no link leads from %s towards the root, %s", in.Nodes[i].Name, in.Nodes[order[root]].Name)
	}
	nodes := make([]Node, len(order))
	for i, from := range order {
		nodes[i] = in.nodes[from]
	}
	return nodes, nil
}
