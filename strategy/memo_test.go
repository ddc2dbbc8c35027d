package strategy

import (
	"runtime"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestAMemoKeepsAValueOnlyWhileItIsUsed(t *testing.T) {
	var m memo[string, int]
	built := 0
	get := func(key string) *int {
		return expect.Must(m.get(key, func() (int, error) { built++; return built, nil }))
	}
	kept := get("kept")
	get("dropped")
	expect.Until(t, "the unused value is forgotten", func() bool {
		runtime.GC()
		m.mu.Lock()
		defer m.mu.Unlock()
		return len(m.entries) == 1
	})
	if get("kept") != kept || *get("dropped") != 3 {
		t.Errorf("%d values were built", built)
	}
}

func TestStrategiesShareOnlyWhatIsAlike(t *testing.T) {
	curve := func(to Bound, over Duration) *shape {
		return expect.Must(Compile(Spec{Curves: []Curve{{F: "t", Domain: []Bound{"0", to}, Over: over}}}, 0)).windows[0].shape
	}
	if first := curve("1", 1); curve("1", 2) != first || curve("2", 1) == first {
		t.Error("a table should be shared across windows, and not across domains")
	}
	online := func(rows string, offline Offline) *availability {
		file := File{Path: "a.csv", SHA256: "unchecked", Data: []byte("device,from,until\n" + rows)}
		return expect.Must(Compile(Spec{Availability: &Availability{File: file, Offline: offline}}, 0)).availability
	}
	first := online("a,1,2", "")
	if online("a,1,2", OfflineWait) != first || online("a,1,3", "") == first || online("a,1,2", OfflineDrop) == first {
		t.Error("availability should be shared if its rows and settings are the same, and only then")
	}
}
