package flow

import (
	"encoding/json"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/sorter/gate"
)

func TestWhatTravelsBetweenReplicasKeepsItsNames(t *testing.T) {
	t.Parallel()
	for want, value := range map[string]any{
		`{"op":"judge","ticket":7,"verdict":1}`: request{Op: opResolve, Serial: 7, Verdict: gate.Drop},
		`{"op":"tend"}`:                         request{Op: opReconcile},
		`{"op":"status","flow":"f"}`:            request{Op: opStatus, Flow: "f"},
		`{"elsewhere":true}`:                    response{NotOwner: true},
		`{"ending":{"status":200}}`:             response{Result: gate.Result{Status: 200}},
	} {
		if got := string(expect.Must(json.Marshal(value))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
