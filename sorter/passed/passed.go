// Package passed keeps count of the requests that no flow has taken, by method and path, in bounded memory.
//
// It serves the deviceflow command, and its names may change in any release.
package passed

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
	// MaxRows is how many paths a list of what has passed can have.
	MaxRows = 100
	// maxPath is the length in bytes at which a path is cut for that list.
	maxPath = 200
	// headWeight makes a request with no body count as this many bytes, when paths are ranked.
	headWeight = 256
)

// These stand in a Row's Method for what is no request.
const (
	// Publish is for MQTT's publishes. The Path is their topic.
	Publish = "PUBLISH"
	// Connection is for the connections whose bytes are only copied. They have no Path.
	Connection = "TCP"
)

// A Row counts the requests of one method and path that no flow took.
type Row struct {
	Method string `json:"method"`
	Path   string `json:"path"` // without its query
	// Upgrade says that the requests asked for another protocol, such as WebSocket.
	Upgrade bool  `json:"upgrade"`
	Count   int64 `json:"count"`
	// Bytes counts what devices sent in the requests' bodies, or after the upgrade.
	Bytes int64 `json:"bytes"`
}

// Upload reports whether such requests may carry devices' messages.
func (p Row) Upload() bool {
	return p.Upgrade || slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch, Publish}, p.Method)
}

// Name returns p without its counts.
func (p Row) Name() Row { return Row{Method: p.Method, Path: p.Path, Upgrade: p.Upgrade} }

func (p Row) weight() int64 { return p.Bytes + p.Count*headWeight }

// Busiest adds up the rows that have one name, and returns the busiest of the sums first.
func Busiest(rows []Row) []Row {
	sums := map[Row]Row{}
	for _, row := range rows {
		sum := sums[row.Name()]
		row.Count += sum.Count
		row.Bytes += sum.Bytes
		sums[row.Name()] = row
	}
	sorted := slices.AppendSeq(make([]Row, 0, len(sums)), maps.Values(sums))
	slices.SortFunc(sorted, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Method, b.Method))
	})
	return sorted[:min(len(sorted), MaxRows)]
}

// A Table keeps the busiest paths in bounded memory, as the Space-Saving algorithm does: a new path
// is ranked as if it had the traffic of the busiest one that was evicted. So a path that becomes busy
// stays, however many others come and go. The zero Table is empty, and is safe for concurrent use.
type Table struct {
	mu      sync.Mutex
	paths   map[string]*entry
	evicted int64 // the highest rank that has been evicted
}

// An entry has the counts of one method and path.
type entry struct {
	name   Row
	credit int64 // the value of Table.evicted when the entry was made
	count  int64 // guarded by Table.mu
	bytes  atomic.Int64
}

func (p *entry) row() Row {
	row := p.name
	row.Count, row.Bytes = p.count, p.bytes.Load()
	return row
}

// Add counts a request, and returns the counter for its bytes.
func (t *Table) Add(method, path []byte, upgrade bool) *atomic.Int64 {
	return t.AddMany(method, path, upgrade, 1)
}

// AddMany is Add for n requests or messages.
func (t *Table) AddMany(method, path []byte, upgrade bool, n int64) *atomic.Int64 {
	const maxMethod = 20
	method = method[:min(len(method), maxMethod)]
	path = path[:min(len(path), maxPath)]
	separator := byte(' ')
	if upgrade {
		separator = '^'
	}
	var scratch [maxMethod + 1 + maxPath]byte
	key := append(append(append(scratch[:0], method...), separator), path...)

	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.paths[string(key)]
	if p == nil {
		if t.paths == nil {
			t.paths = map[string]*entry{}
		}
		t.makeRoom()
		name := Row{Method: string(method), Path: strings.ToValidUTF8(string(path), "\uFFFD"), Upgrade: upgrade}
		p = &entry{name: name, credit: t.evicted}
		t.paths[string(key)] = p
	}
	p.count += n
	return &p.bytes
}

// makeRoom evicts half of the paths at once, so that sorting them costs each request little.
func (t *Table) makeRoom() {
	const most = 4 * MaxRows
	if len(t.paths) < most {
		return
	}
	rank := func(p *entry) int64 { return p.credit + p.row().weight() }
	ranks := make([]int64, 0, most)
	for _, p := range t.paths {
		ranks = append(ranks, rank(p))
	}
	slices.Sort(ranks)
	t.evicted = ranks[most/2]
	maps.DeleteFunc(t.paths, func(_ string, p *entry) bool { return rank(p) <= t.evicted })
}

// Rows lists the busiest paths, the busiest first.
func (t *Table) Rows() []Row {
	t.mu.Lock()
	rows := make([]Row, 0, len(t.paths))
	for _, p := range t.paths {
		rows = append(rows, p.row())
	}
	t.mu.Unlock()
	return Busiest(rows)
}
