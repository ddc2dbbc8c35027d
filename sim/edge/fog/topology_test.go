package fog_test

import (
	"os"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/sim/edge/fog"
)

func TestFaultsInATopologyNameTheirPlace(t *testing.T) {
	sound, err := os.ReadFile("../../../examples/edge/topology.json")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{`"destination": "cloud"`, `"destination": "clod"`, `t:14: links[0].destination: "clod" is unknown; did you mean cloud?`},
		{`"level": 1`, `"level": 0`, "t:14: links[0]: router and cloud are both on level 0"},
		{`{"source": "router", "destination": "cloud", "latency": 50},`, ``, "t:4: nodes[1]: no link leads from router towards the root"},
		{`"source": "room-2"`, `"source": "room-1"`, "room-1 already has a link upwards"},
		{`"distribution": 2`, `"distribution": 4`, "t:7: nodes[4].distribution: give 1 (normal)"},
		{`"value": 10`, `"value": 0`, "t:7: nodes[4].value: must be from"},
		{`"mips": 2000,`, ``, "t:4: nodes[1].mips: give a number above zero"},
		{`"SENSOR"`, `"HOST"`, `nodes[4].type: "HOST" is unknown`},
	} {
		_, err := fog.ReadTopology("t", []byte(strings.Replace(string(sound), c[0], c[1], 1)))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: got %v, want %s", c[1], err, c[2])
		}
	}
}
