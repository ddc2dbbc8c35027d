package match

import "google.golang.org/protobuf/encoding/protowire"

// A format is a way to read a payload.
type format int

const (
	jsonFormat format = iota
	protoFormat
	formatCount
)

// A fieldPath leads to one value in a payload.
type fieldPath struct {
	format format
	steps  []step
	// name identifies the path: two paths have the same name only if they are equal.
	name string
}

// A step is one part of a path. A step with a number leads to a protobuf field. A step with a key leads to a JSON
// member, or to the value of an entry in the protobuf map that the previous step led to.
type step struct {
	number protowire.Number
	isMap  bool
	key    string
}

// A fieldTree is a set of paths in one format, with their common beginnings merged.
type fieldTree struct {
	root  fieldNode
	names map[string]bool
}

type fieldNode struct {
	// name is the name of the path that ends at this node, or "" if no path does.
	name     string
	children map[step]*fieldNode
}

func (t *fieldTree) has(path fieldPath) bool { return t.names[path.name] }

func (t *fieldTree) add(path fieldPath) {
	n := &t.root
	for _, s := range path.steps {
		if n.children == nil {
			n.children = map[step]*fieldNode{}
		}
		if n.children[s] == nil {
			n.children[s] = &fieldNode{}
		}
		n = n.children[s]
	}
	if t.names == nil {
		t.names = map[string]bool{}
	}
	n.name = path.name
	t.names[path.name] = true
}
