package match

import (
	"bufio"
	"io"
	"math"
)

const (
	// earlyBytes is how far into a payload a pass may end once it has the field that was asked for.
	// Beyond that the pass goes on for the other fields, since starting again would cost too much.
	earlyBytes = 256 << 10
	// scanBuffer is the most bytes of a payload that a pass has in memory.
	scanBuffer = 64 << 10
	// longValue is the length at which a pass cuts a string. JSON may spell one byte with six, and even so a cut
	// string must be longer than MaxName, or a part of a name would be accepted as the name.
	longValue = 8 * MaxName
)

// scan returns the value at a path in the payload, or nil. It starts a pass unless an earlier pass has the answer.
func (c *Candidate) scan(path fieldPath) []byte {
	inTable := c.tableFields != nil && c.tableFields[path.format].has(path)
	value, known := c.values[path.name]
	if known || inTable && c.exhausted[path.format] {
		return value
	}
	payload, maxSize := c.Source.Open()
	if payload == nil {
		return nil
	}

	p := pass{candidate: c, asked: path.name, source: &countingReader{in: payload}}
	p.in = bufio.NewReaderSize(p.source, int(min(max(maxSize, maxProtoField), scanBuffer)))
	if inTable {
		p.fields = &c.tableFields[path.format]
	} else {
		p.fields = &fieldTree{}
		p.fields.add(path)
	}
	if path.format == jsonFormat {
		p.jsonDocument()
	} else {
		p.protoMessage(math.MaxInt64, []*fieldNode{&p.fields.root})
	}
	if inTable && !p.endedEarly {
		c.exhausted[path.format] = true
	}
	return c.values[path.name]
}

// A pass reads a payload once, in little memory, and records the first value at each path of a tree.
type pass struct {
	candidate *Candidate // gets the values
	fields    *fieldTree
	asked     string // the name of the path for which the pass was started

	source *countingReader
	in     *bufio.Reader // reads from source

	found      map[*fieldNode]bool
	endedEarly bool
}

// wants reports whether the pass has yet to find a value for a node, which may be nil.
func (p *pass) wants(n *fieldNode) bool { return n != nil && n.name != "" && !p.found[n] }

// record stores the value of a node, and takes ownership of it. The value is nil if the field is not a string,
// a number or a boolean.
func (p *pass) record(n *fieldNode, value []byte) {
	if p.found == nil {
		p.found = map[*fieldNode]bool{}
	}
	p.found[n] = true
	p.candidate.remember(n.name, value)
	if n.name == p.asked && p.source.read <= earlyBytes {
		p.endedEarly = true
	}
}

func (p *pass) done() bool { return p.endedEarly || len(p.found) == len(p.fields.names) }

type countingReader struct {
	in   io.Reader
	read int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p)
	r.read += int64(n)
	return n, err
}
