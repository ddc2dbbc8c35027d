package sorter

import "google.golang.org/protobuf/encoding/protowire"

// A format is a way to read a payload.
type format int

const (
	jsonFormat format = iota
	protoFormat
	formats // their number
)

// A fieldPath leads to one value in a payload.
type fieldPath struct {
	format format
	steps  []step
	name   string // equal for equal paths, and for no others
}

// A step leads to a protobuf field by its number, or else by a key: to a JSON member, or to the value
// of an entry in the map that the step before led to.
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
	name     string // of the path that ends here, if one does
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
	n.name, t.names[path.name] = path.name, true
}
