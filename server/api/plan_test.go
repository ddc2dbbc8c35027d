package api_test

import (
	"net/http"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
)

func TestAPreviewPlacesItsFaultsAndChangesNothing(t *testing.T) {
	t.Parallel()
	p := rig.Open(t, "upstream: "+rig.Refusing(t)+`
flows:
  - {id: one, match: {path: /1}, strategy: {batches: [1]}}
  - {id: Stone, match: {path: /2}, strategy: {batches: [1]}}
  - {id: two, match: {path: /3}, strategy: {batches: [1]}}`)
	const draft = "round: {messages: 4}\nstrategy:\n  points: [{at: 2s, send: 100%}]"
	rig.Contains(t, p.Call("POST /v1/plan", draft, http.StatusOK),
		`"points":[{"at":2,"send":4,`, `"summary":"at one point`, `"yaml":"id: draft\n`)
	rig.Contains(t, p.Call("POST /v1/plan?messages=9", draft, http.StatusOK), `"send":9,`)
	rig.Contains(t, p.Call("POST /v1/plan", draft+"\n  dropout: 7", http.StatusOK),
		`{"fault":{`, `"at":"strategy.dropout","line":4,"cause":"a chance`)
	rig.Contains(t, p.Call("PUT /v1/flows/new", draft+"\n  dropout: 7", http.StatusBadRequest),
		`"code":"invalid"`, `"at":"strategy.dropout","line":4`)
	rig.Contains(t, p.Call("GET /v1/flows?contains=ONE&from=1&limit=5", "", http.StatusOK), `{"flows":[{"id":"Stone"`, `"total":2}`)
	rig.Contains(t, p.Call("GET /v1/flows?from=9", "", http.StatusOK), `{"flows":[],"total":3}`)
}

func TestADraftMayBeAFlowFileWithLinks(t *testing.T) {
	t.Parallel()
	p := rig.Open(t, "upstream: "+rig.Refusing(t))
	const flows = "flows:\n  - strategy: {batches: [3]}\n"
	for draft, want := range map[string][]string{
		"upstream: http://cloud.test\n" + flows: {
			`"flow":{"id":"x","upstream":["http://cloud.test"]`, `"yaml":"id: x\n`, `"file":"flows:\n`,
		},
		"network: {up: 1MB/s}\n" + flows:  {`"readings":["Each sender has a link`, `"yaml":"network:\n`},
		"network: {up: 0B/s}\n" + flows:   {`"at":"network.up`, `"line":1`},
		flows + "    max_rate: -1":        {`"at":"flows[0].max_rate","line":3`, `"yaml":"id: x\n`},
		flows + "  - strategy: {rate: 1}": {`"cause":"has 2 flows`},
		"seed: 3\n" + flows:               {"move other keys into the flow"},
	} {
		rig.Contains(t, p.Call("POST /v1/plan?id=x", draft, http.StatusOK), want...)
	}
}
