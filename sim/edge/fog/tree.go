package fog

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

const (
	// root is the index of the root among the nodes, and among their kinds.
	root = 0
	// none stands for an index or a latency that is absent.
	none = -1
)

// MaxDepth limits the levels of a tree.
const MaxDepth = 100

// A kind is a checked Node.
type kind struct {
	Node
	parent int
	depth  int
	// counted says that the scenario gives the count.
	counted bool
	design  *engine.Design
}

// A tree is the nodes of one case, parents before their children.
type tree struct {
	kinds  []kind
	counts []int // by kind
	nodes  []node
	leaves int
}

// A node is one machine of a tree. Its fields are indexes into tree.kinds and tree.nodes.
type node struct {
	kind     int32
	parent   int32
	children []int32
}

func (t *tree) kindOf(n int32) *kind { return &t.kinds[t.nodes[n].kind] }

// compileKinds checks the kinds of node, and finds their parents.
func compileKinds(nodes []Node) (kinds []kind, err error) {
	if len(nodes) == 0 {
		return nil, errors.New("give the tree as nodes, or as a topology file")
	}
	var names engine.Names
	err = engine.CheckEach("nodes", nodes, func(n Node) (err error) {
		k := kind{Node: n, parent: none, counted: len(n.Count) > 0}
		power := engine.CloudPower
		switch {
		case len(kinds) == 0 && (n.Parent != "" || k.counted):
			return errors.New("the first node is the root, which has no parent and no count")
		case len(kinds) > 0 && n.Parent == "":
			return strict.Errorf("parent", "name one of the nodes above; only the first is the root")
		case len(kinds) > 0:
			if k.parent, err = names.Lookup(n.Parent); err != nil {
				return strict.Errorf("parent", "name one of the nodes above: %w", err)
			}
			k.depth = kinds[k.parent].depth + 1
			power = engine.EdgePower
		}
		if k.depth >= MaxDepth {
			return fmt.Errorf("the tree is deeper than the limit of %d levels", MaxDepth)
		}
		if !k.counted {
			k.Count = []int{1}
		}
		if err := names.Declare(n.Name); err != nil {
			return strict.At("name", err)
		}
		if k.design, err = n.Compile(power); err != nil {
			return err
		}
		kinds = append(kinds, k)
		return n.check()
	})
	return kinds, err
}

func (n Node) check() error {
	return strict.FirstError(
		strict.At("uplink", n.Uplink.Check()),
		engine.CheckNotNegative("downlink", float64(n.Downlink)),
		engine.CheckEach("count", n.Count, func(count int) error { return engine.CheckRange("", count, 1, MaxPlaces) }),
		engine.CheckEach("sensors", n.Sensors, Sensor.check),
		engine.CheckEach("actuators", n.Actuators, Actuator.check),
	)
}

func (a Actuator) check() error {
	return strict.FirstError(checkType(a.Type), engine.CheckDuration("latency", a.Latency, 0))
}

// shortestInterval keeps a sensor or a periodic edge from holding the clock still.
const shortestInterval = time.Microsecond

func (s Sensor) check() error {
	if s.Deviation != 0 && s.Jitter != 0 {
		return errors.New("give deviation or jitter, not both")
	}
	return strict.FirstError(
		checkType(s.Type),
		engine.CheckDuration("every", s.Every, shortestInterval),
		engine.CheckDuration("deviation", s.Deviation, 0),
		engine.CheckRange("jitter", s.Jitter, 0, s.Every),
		engine.CheckDuration("latency", s.Latency, 0),
	)
}

func checkType(name string) error {
	if name == "" {
		return strict.Errorf("type", "give the name by which edges refer to it")
	}
	return nil
}

// buildTree makes the tree in which each parent has counts[k] children of the kind k.
// It returns false if the tree would have more than maxNodes nodes.
func buildTree(kinds []kind, counts []int, maxNodes int) (*tree, bool) {
	// The nodes of the kind k are numbered from first[k], and there are size[k] of them.
	first := make([]int, len(kinds))
	size := make([]int, len(kinds))
	size[root] = 1
	total := 1
	for k := 1; k < len(kinds); k++ {
		first[k] = total
		size[k] = size[kinds[k].parent] * counts[k]
		total += size[k]
		if total > maxNodes {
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

// matchKinds marks the kinds that any of the patterns names. Each pattern must match some kind. It returns nil for no patterns.
func matchKinds(kinds []kind, patterns []string) (marked []bool, err error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	marked = make([]bool, len(kinds))
	return marked, engine.CheckEach("", patterns, func(pattern string) error {
		var others []string
		for i, k := range kinds {
			if ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(k.Name)); ok || engine.SameName(pattern, k.Name) {
				marked[i] = true
			} else {
				others = append(others, k.Name)
			}
		}
		if len(others) < len(kinds) {
			return nil
		}
		_, err := engine.Choose(pattern, others...) // The error suggests the nearest name.
		return fmt.Errorf("the node %w", err)
	})
}
