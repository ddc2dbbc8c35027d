package passed

import (
	"fmt"
	"testing"
)

func TestABusyPathStaysListedAmongCountlessOthers(t *testing.T) {
	t.Parallel()
	var table Table
	post := func(path string) { table.Add([]byte("POST"), []byte(path), false).Add(10) }
	for i := range 100_000 {
		post(fmt.Sprint("/devices/", i))
		if i >= 50_000 && i%10 == 0 {
			post("/late")
		}
	}
	rows := table.Rows()
	if want := (Row{Method: "POST", Path: "/late", Count: 5000, Bytes: 50_000}); rows[0] != want || len(rows) != MaxRows {
		t.Errorf("of %d rows the first is %+v, want %+v", len(rows), rows[0], want)
	}
	if kept := len(table.paths); kept > 4*MaxRows {
		t.Errorf("%d paths are kept", kept)
	}
}
