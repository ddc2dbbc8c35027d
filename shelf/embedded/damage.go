package embedded

import (
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// A damageTable has the damage that has been found in a store's segments. It is safe for concurrent use.
type damageTable struct {
	log *slog.Logger

	mu        sync.Mutex
	bySegment map[uint64]damagedSpan
}

// A damagedSpan covers all the known damage in one segment.
type damagedSpan struct {
	start, end int64
	// cause is what was found first.
	cause error
}

func (d damagedSpan) overlaps(e segment.Extent) bool {
	return e.Offset < d.end && d.start < e.Offset+e.Size()
}

func newDamageTable(log *slog.Logger) *damageTable {
	return &damageTable{log: log, bySegment: map[uint64]damagedSpan{}}
}

func (t *damageTable) addPart(part segment.Extent, cause error) {
	t.add(part.Segment, damagedSpan{start: part.Offset, end: part.Offset + part.Size(), cause: cause})
}

// addSegment records damage that casts doubt on a whole segment.
func (t *damageTable) addSegment(number uint64, cause error) {
	t.add(number, damagedSpan{end: math.MaxInt64, cause: cause})
}

func (t *damageTable) add(number uint64, d damagedSpan) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known, found := t.bySegment[number]; found {
		d = damagedSpan{start: min(d.start, known.start), end: max(d.end, known.end), cause: known.cause}
	} else {
		t.log.Error("a file of the shelf is damaged; the messages that it has lost will fail, and the others will be delivered",
			"error", d.cause)
	}
	t.bySegment[number] = d
}

// snapshot returns a copy of the table.
func (t *damageTable) snapshot() map[uint64]damagedSpan {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.bySegment)
}

// forget drops the damage of a segment, to which nothing refers any more. It does nothing if more has been found since.
func (t *damageTable) forget(number uint64, d damagedSpan) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.bySegment[number]; known.start == d.start && known.end == d.end {
		delete(t.bySegment, number)
		t.log.Info("nothing on the shelf is affected by this damage any more", "damage", d.cause)
	}
}

// causes returns one error for each damaged segment, oldest first.
func (t *damageTable) causes() (causes []error) {
	spans := t.snapshot()
	for _, number := range slices.Sorted(maps.Keys(spans)) {
		causes = append(causes, spans[number].cause)
	}
	return causes
}
