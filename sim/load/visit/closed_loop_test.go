package visit_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/sim/load/visit"
)

func TestAClosedLoopUsesAllItsConnectionsAndNoMore(t *testing.T) {
	t.Parallel()
	const connections, visits = 8, 200
	var underWay, came atomic.Int32
	var exceeded atomic.Bool
	allCame := make(chan struct{})
	plan := atOnce(visits, serve(t, func(http.ResponseWriter, *http.Request) {
		if underWay.Add(1) > connections {
			exceeded.Store(true)
		}
		defer underWay.Add(-1)
		if came.Add(1) == connections {
			close(allCame)
		}
		select {
		case <-allCame:
		case <-t.Context().Done():
		}
	}))
	plan.FlatOut, plan.Connections = true, connections

	results := play(t, plan)
	want(t, results, times(visits, "ok 200")...)
	for i, r := range results {
		if r.Visit != uint64(i) {
			t.Fatalf("result %d is of visit %d", i, r.Visit)
		}
	}
	if exceeded.Load() {
		t.Error("more requests were under way than the plan has connections")
	}
}

func TestAClosedLoopPlaysOnlyItsShare(t *testing.T) {
	t.Parallel()
	plan := inTurn(6, rig.NewUpstream(t).URL)
	plan.Devices, plan.Share = 4, visit.Share{Index: 1, Of: 2}
	var got []string
	for _, r := range play(t, plan) {
		got = append(got, fmt.Sprint(r.Visit, " ", r.Device))
	}
	equal(t, got, []string{"1 1", "3 3", "5 1"})

	plan.Messages, plan.Over, plan.Devices = 0, 50*time.Millisecond, 1
	want(t, play(t, plan)) // The share has no device, and the run must still end on time.
}

func TestFlatOutKeepsTheStrategysDropout(t *testing.T) {
	t.Parallel()
	plan := inTurn(3, rig.NewUpstream(t).URL)
	plan.Strategy = compile("{batches: 1, dropout: 1}")
	want(t, play(t, plan), times(3, "dropped")...)
}
