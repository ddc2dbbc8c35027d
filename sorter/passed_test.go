package sorter

import (
	"fmt"
	"testing"
)

func TestABusyPathStaysListedAmongCountlessOthers(t *testing.T) {
	t.Parallel()
	s := New(Options{})
	post := func(path string) { s.passedPaths.add([]byte("POST"), []byte(path), false).Add(10) }
	for i := range 100_000 {
		post(fmt.Sprint("/devices/", i))
		if i >= 50_000 && i%10 == 0 {
			post("/late")
		}
	}
	rows := s.PassedPaths()
	if want := (Passed{Method: "POST", Path: "/late", Count: 5000, Bytes: 50_000}); rows[0] != want || len(rows) != MaxPassed {
		t.Errorf("of %d rows the first is %+v, want %+v", len(rows), rows[0], want)
	}
	if kept := len(s.passedPaths.paths); kept > 4*MaxPassed {
		t.Errorf("%d paths are kept", kept)
	}
}
