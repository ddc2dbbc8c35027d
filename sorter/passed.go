package sorter

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// MaxPassed is how many paths a list of what has passed can have.
	MaxPassed = 100
	// maxPassedPath is where a path is cut for that list, in bytes.
	maxPassedPath = 200
	// headWeight makes a request with no body count as this many bytes, when paths are ranked.
	headWeight = 256
)

// Passed counts the requests of one method and path that no flow took.
type Passed struct {
	Method  string `json:"method"`
	Path    string `json:"path"`    // without its query
	Upgrade bool   `json:"upgrade"` // they asked for another protocol, such as WebSocket
	Count   int64  `json:"count"`
	Bytes   int64  `json:"bytes"` // that devices sent in their bodies, or after the upgrade
}

// Upload reports whether such requests may carry devices' messages.
func (p Passed) Upload() bool {
	return p.Upgrade || p.Method == http.MethodPost || p.Method == http.MethodPut || p.Method == http.MethodPatch
}

// Name returns p without its counts.
func (p Passed) Name() Passed { return Passed{Method: p.Method, Path: p.Path, Upgrade: p.Upgrade} }

func (p Passed) weight() int64 { return p.Bytes + p.Count*headWeight }

// Busiest adds up the rows that have one name, and returns the busiest of the sums first.
func Busiest(rows []Passed) []Passed {
	sums := map[Passed]Passed{}
	for _, row := range rows {
		sum := sums[row.Name()]
		row.Count, row.Bytes = row.Count+sum.Count, row.Bytes+sum.Bytes
		sums[row.Name()] = row
	}
	sorted := slices.AppendSeq(make([]Passed, 0, len(sums)), maps.Values(sums))
	slices.SortFunc(sorted, func(a, b Passed) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Method, b.Method))
	})
	return sorted[:min(len(sorted), MaxPassed)]
}

// passedPaths keeps the busiest paths in bounded memory, as the Space-Saving algorithm does: a new path
// is ranked as if it had the traffic of the busiest one that was evicted. So a path that becomes busy
// stays, however many others come and go.
type passedPaths struct {
	mu      sync.Mutex
	paths   map[string]*passedPath
	evicted int64 // the highest rank that has been evicted
}

type passedPath struct {
	name   Passed
	credit int64 // passedPaths.evicted when the path came
	count  int64 // guarded by passedPaths.mu
	bytes  atomic.Int64
}

func (p *passedPath) row() Passed {
	row := p.name
	row.Count, row.Bytes = p.count, p.bytes.Load()
	return row
}

// add counts a request, and returns the counter for its bytes.
func (t *passedPaths) add(method, path []byte, upgrade bool) *atomic.Int64 {
	const maxMethod = 20
	method, path = method[:min(len(method), maxMethod)], path[:min(len(path), maxPassedPath)]
	separator := byte(' ')
	if upgrade {
		separator = '^'
	}
	var scratch [maxMethod + 1 + maxPassedPath]byte
	key := append(append(append(scratch[:0], method...), separator), path...)

	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.paths[string(key)]
	if p == nil {
		t.makeRoom()
		name := Passed{Method: string(method), Path: strings.ToValidUTF8(string(path), "\uFFFD"), Upgrade: upgrade}
		p = &passedPath{name: name, credit: t.evicted}
		t.paths[string(key)] = p
	}
	p.count++
	return &p.bytes
}

// makeRoom evicts half of the paths at once, so that sorting them costs each request little.
func (t *passedPaths) makeRoom() {
	const most = 4 * MaxPassed
	if len(t.paths) < most {
		return
	}
	rank := func(p *passedPath) int64 { return p.credit + p.row().weight() }
	ranks := make([]int64, 0, most)
	for _, p := range t.paths {
		ranks = append(ranks, rank(p))
	}
	slices.Sort(ranks)
	t.evicted = ranks[most/2]
	maps.DeleteFunc(t.paths, func(_ string, p *passedPath) bool { return rank(p) <= t.evicted })
}

// PassedPaths lists the busiest paths of the requests that no flow has taken, the busiest first.
func (s *Sorter) PassedPaths() []Passed {
	t := &s.passedPaths
	t.mu.Lock()
	rows := make([]Passed, 0, len(t.paths))
	for _, p := range t.paths {
		rows = append(rows, p.row())
	}
	t.mu.Unlock()
	return Busiest(rows)
}
