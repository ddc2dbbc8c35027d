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
