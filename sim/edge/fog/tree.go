package fog

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

const (
	root = 0
	none = -1
)

// MaxDepth limits the levels of a tree.
const MaxDepth = 100

// A kind is a checked Node.
type kind struct {
	Node
	parent  int
	depth   int
	counted bool // the scenario gives its count
	design  *engine.Design
}

// A tree is the nodes of one case, parents before their children.
type tree struct {
	kinds  []kind
	counts []int // by kind
	nodes  []node
	leaves int
}

type node struct {
	kind     int32
	parent   int32
	children []int32
}

func (t *tree) kindOf(n int32) *kind { return &t.kinds[t.nodes[n].kind] }

func compileKinds(nodes []Node) (kinds []kind, err error) {
	if len(nodes) == 0 {
		return nil, errors.New("give the tree as nodes, or as a topology file")
	}
	var names engine.Names
	err = engine.Each("nodes", nodes, func(n Node) (err error) {
		k, power := kind{Node: n, parent: none, counted: len(n.Count) > 0}, engine.CloudPower
		switch {
		case len(kinds) == 0 && (n.Parent != "" || k.counted):
			return errors.New("the first node is the root, which has no parent and no count")
		case len(kinds) > 0 && n.Parent == "":
			return strict.Errorf("parent", "name one of the nodes above; only the first is the root")
		case len(kinds) > 0:
			if k.parent, err = names.Need(n.Parent); err != nil {
				return strict.Errorf("parent", "name one of the nodes above: %w", err)
			}
			k.depth, power = kinds[k.parent].depth+1, engine.EdgePower
		}
		if k.depth >= MaxDepth {
			return fmt.Errorf("the tree is deeper than the limit of %d levels", MaxDepth)
		}
		if !k.counted {
			k.Count = []int{1}
		}
		k.design, err = n.Compile(power)
		kinds = append(kinds, k)
		return cmp.Or(strict.At("name", names.Declare(n.Name)), err, n.check())
	})
	return kinds, err
}

func (n Node) check() error {
	return cmp.Or(
		strict.At("uplink", n.Uplink.Check()), engine.NotNegative("downlink", float64(n.Downlink)),
		engine.Each("count", n.Count, func(count int) error { return engine.Within("", count, 1, MaxPlaces) }),
		engine.Each("sensors", n.Sensors, Sensor.check),
		engine.Each("actuators", n.Actuators, func(a Actuator) error { return cmp.Or(typed(a.Type), engine.Lasting("latency", a.Latency, 0)) }),
	)
}

// shortestInterval keeps a sensor or a periodic edge from holding the clock still.
const shortestInterval = time.Microsecond

func (s Sensor) check() error {
	if s.Deviation != 0 && s.Jitter != 0 {
		return errors.New("give deviation or jitter, not both")
	}
	return cmp.Or(typed(s.Type), engine.Lasting("every", s.Every, shortestInterval), engine.Lasting("deviation", s.Deviation, 0),
		engine.Within("jitter", s.Jitter, 0, s.Every), engine.Lasting("latency", s.Latency, 0))
}

func typed(name string) error {
	if name == "" {
		return strict.Errorf("type", "give the name by which edges refer to it")
	}
	return nil
}

// grow makes a tree, unless it would have more than so many nodes.
func grow(kinds []kind, counts []int, most int) (*tree, bool) {
	first, size, total := make([]int, len(kinds)), make([]int, len(kinds)), 1
	size[root] = 1
	for k := 1; k < len(kinds); k++ {
		first[k], size[k] = total, size[kinds[k].parent]*counts[k]
		if total += size[k]; total > most {
			return nil, false
		}
	}
	t := &tree{kinds: kinds, counts: counts, nodes: make([]node, total)}
	t.nodes[root].parent = none
	for k := 1; k < len(kinds); k++ {
		for i := range size[k] {
			parent := first[kinds[k].parent] + i/counts[k]
			t.nodes[first[k]+i] = node{kind: int32(k), parent: int32(parent)}
			t.nodes[parent].children = append(t.nodes[parent].children, int32(first[k]+i))
		}
	}
	for _, n := range t.nodes {
		if len(n.children) == 0 {
			t.leaves++
		}
	}
	return t, true
}

// match marks the kinds that any of the patterns names. It returns nil for no patterns.
func match(kinds []kind, patterns []string) (marked []bool, err error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	marked = make([]bool, len(kinds))
	return marked, engine.Each("", patterns, func(pattern string) error {
		var others []string
		for i, k := range kinds {
			if ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(k.Name)); ok || engine.Same(pattern, k.Name) {
				marked[i] = true
			} else {
				others = append(others, k.Name)
			}
		}
		if len(others) < len(kinds) {
			return nil
		}
		_, err := engine.Choose(pattern, others...)
		return fmt.Errorf("the node %w", err)
	})
}
