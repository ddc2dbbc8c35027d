package shelftest

import (
	"fmt"
	"testing"

	"github.com/simdc/deviceflow/shelf"
)

// Records checks that a store keeps the contract of [shelf.Records].
func Records(t *testing.T, newPlace func(*testing.T) Place) {
	run(t, newPlace, "swaps are atomic", testSwaps)
}

func testSwaps(f *fixture) {
	swap := func(revision uint64, changes map[string][]byte) error {
		return f.store.Swap(f.Context(), f.flow, revision, changes)
	}
	f.equal("at first", f.records(0), "unchanged, revision 0")
	f.ok(swap(0, map[string][]byte{"a": []byte("1"), "b": []byte("2")}))
	f.fails(swap(0, map[string][]byte{"a": []byte("lost")}), shelf.ErrStale)
	f.equal("after one swap", f.records(0), "map[a:1 b:2], revision 1")
	f.equal("when known", f.records(1), "unchanged, revision 1")
	f.ok(swap(1, map[string][]byte{"a": nil, "b": nil}))
	f.equal("after deleting all", f.records(1), "map[], revision 2")
	f.ok(swap(2, map[string][]byte{"a": []byte("3")}))
	f.ok(f.store.DeleteSet(f.Context(), f.flow))
	f.equal("after deleting the set", f.records(3), "map[], revision 0")
}

func (f *fixture) records(known uint64) string {
	f.Helper()
	records, revision, err := f.store.Records(f.Context(), f.flow, known)
	f.ok(err)
	if records == nil {
		return fmt.Sprintf("unchanged, revision %d", revision)
	}
	return fmt.Sprintf("%s, revision %d", records, revision)
}
