package sorter

import (
	"bufio"
	"errors"
	"io"
	"math"

	"github.com/simdc/deviceflow/internal/wire"
)

// A search is what has been found in a request's body. One pass looks for the fields of all flows, so
// a body is read and unpacked once, however many flows look at it.
type search struct {
	table  *table            // nil if no flow's fields are known
	values map[string][]byte // by the name of a path; nil for a value that is absent
	ended  [formats]bool     // a pass has looked everywhere for the table's fields
}

func (s *search) reset() {
	clear(s.values)
	*s = search{values: s.values}
}

func (s *search) set(name string, value []byte) {
	if s.values == nil {
		s.values = map[string][]byte{}
	}
	s.values[name] = value
}

const (
	// earlyBytes is how far into a payload a pass may end once it has the field that was asked for.
	// Beyond that it goes on for the other fields, since starting again would cost too much.
	earlyBytes = 256 << 10
	scanBuffer = 64 << 10
	// longValue is where a pass cuts a string: past any that is accepted as a name.
	longValue = 2 * maxName
)

// scan returns the value at a path in the payload, or nil.
func (r *request) scan(path fieldPath) []byte {
	s := &r.search
	shared := s.table != nil && s.table.fields[path.format].has(path)
	if value, known := s.values[path.name]; known || shared && s.ended[path.format] {
		return value
	}
	in, size := r.payload()
	if in == nil {
		return nil
	}

	p := pass{source: &searchReader{request: r, in: in}, search: s, asked: path.name}
	p.in = bufio.NewReaderSize(p.source, int(min(max(size, maxProtoField), scanBuffer)))
	if shared {
		p.fields = &s.table.fields[path.format]
	} else {
		p.fields = &fieldTree{}
		p.fields.add(path)
	}
	if path.format == jsonFormat {
		p.jsonDocument()
	} else {
		p.protoMessage(math.MaxInt64, []*fieldNode{&p.fields.root})
	}
	if shared && !p.endedEarly {
		s.ended[path.format] = true
	}
	return s.values[path.name]
}

// A pass reads a payload once, in little memory, and notes the first value at each path of a tree.
type pass struct {
	source *searchReader
	in     *bufio.Reader // over source
	fields *fieldTree
	search *search
	asked  string // the name of the path for which the pass was started

	found      map[*fieldNode]bool
	endedEarly bool
}

// wants reports whether the pass has yet to find a value for a node, which may be nil.
func (p *pass) wants(n *fieldNode) bool { return n != nil && n.name != "" && !p.found[n] }

// note takes ownership of value, which is nil for one that is not a string, a number or a boolean.
func (p *pass) note(n *fieldNode, value []byte) {
	if p.found == nil {
		p.found = map[*fieldNode]bool{}
	}
	p.found[n] = true
	p.search.set(n.name, value)
	p.endedEarly = p.endedEarly || n.name == p.asked && p.source.read <= earlyBytes
}

func (p *pass) done() bool { return p.endedEarly || len(p.found) == len(p.fields.names) }

// searchStep is how many bytes a search reads between its checks that it is still wanted.
const searchStep = 1 << 20

// errSearchStopped means that the device left, or the sorter began to stop, while a body was searched.
var errSearchStopped = errors.New("the search of the body was broken off")

// A searchReader reads a payload for a search. It leaves any error in the request's body.
type searchReader struct {
	request *request
	in      io.Reader
	read    int64
}

func (s *searchReader) Read(p []byte) (int, error) {
	r := s.request
	n, err := s.in.Read(p)
	before := s.read
	s.read += int64(n)
	switch {
	case s.read > r.sorter.MaxBody:
		r.body.err = wire.ErrBodyTooLarge
	case before/searchStep != s.read/searchStep && (r.sorter.closing.Load() || !r.device.present()):
		r.body.err = errSearchStopped
	}
	if r.body.err != nil {
		return 0, r.body.err
	}
	return n, err
}
