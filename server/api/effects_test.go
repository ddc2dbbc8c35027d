package api_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestEffectsSayWhichMessagesAChangeReaches(t *testing.T) {
	t.Parallel()
	const (
		curve   = "round: {messages: 4}, strategy: {curves: [{f: '1', over: 1h}]}"
		batches = "strategy: {batches: [4], max_wait: 1h}"
		rate    = "strategy: {rate: 5}"
	)
	for _, test := range []struct {
		from, to string
		waiting  bool
		want     []string
	}{
		{curve, curve, false, nil},
		{curve, "round: {messages: 4}, strategy: {curves: [{f: '1', over: 1h}], dropout: 1}", true, []string{
			"The new strategy takes over 2 waiting messages, and would drop about 2 of them.",
			"The old strategy stays for the 4 messages that it has scheduled already.",
		}},
		{curve, "round: {messages: 2}, strategy: {curves: [{f: '1', over: 1h}]}", true, []string{
			"The open round has 2 messages, so it closes at once.",
		}},
		{batches, rate, true, []string{
			"The new strategy takes over 2 waiting messages.",
			"The old strategy stays for the 4 messages that it has scheduled already.",
		}},
		{rate, "strategy: {rate: 9}", true, []string{"The new strategy takes over 6 waiting messages."}},
		{rate, batches, false, []string{
			"The new strategy holds for the messages that come later.",
			"The old strategy stays for the 6 messages that it has scheduled already.",
		}},
		{rate, rate + ", upstream: 'http://127.0.0.1:9'", true, []string{
			"The 6 waiting messages will go to http://127.0.0.1:9, whether their rounds have closed or not.",
		}},
		{rate, rate + ", max_rate: 3, order: none", true, []string{
			"The change to max_rate and order holds at once, also for the 6 waiting messages.",
		}},
		{rate, rate + ", match: {path: /other}", false, []string{"The change to match holds only for what comes later."}},
	} {
		t.Run(test.to, func(t *testing.T) {
			t.Parallel()
			p := rig.Open(t, "upstream: "+rig.Refusing(t)+"\nflows: [{id: f, reply: ack, "+test.from+"}]")
			p.Tell("f", flow.Pause)
			p.Shelve("/", rig.Numbered("update", 6)...)
			before := p.Status("f").ETag
			var got flow.Effects
			rig.Until(t, "the dispatcher has seen all the messages", func() bool { return p.Status("f").Unscheduled <= 2 })
			expect.Must(0, json.Unmarshal([]byte(p.Call("POST /v1/flows/f/effects", "{reply: ack, "+test.to+"}", http.StatusOK)), &got))
			if got.Waiting != test.waiting || !slices.Equal(got.Sentences, test.want) || p.Status("f").ETag != before {
				t.Errorf("got %+v, want %v and %q", got, test.waiting, test.want)
			}
		})
	}
}

func TestNamingTheInheritedUpstreamIsAChange(t *testing.T) {
	t.Parallel()
	up := rig.Refusing(t)
	p := rig.Open(t, "upstream: "+up+"\nflows: [{id: f, strategy: {batches: [1]}}]")
	effects := p.Call("POST /v1/flows/f/effects", "{upstream: '"+up+"', strategy: {batches: [1]}}", http.StatusOK)
	rig.Contains(t, effects, "Messages go to "+up+", as they do now.")
}

func TestACommandSaysWhatItDid(t *testing.T) {
	t.Parallel()
	p := rig.Open(t, "upstream: "+rig.NewUpstream(t).URL+`
flows: [{id: f, reply: ack, round: {manual: true}, strategy: {points: [{at: 1h, send: 100%}]}}]`)
	want := func(command flow.Command, done string) {
		t.Helper()
		rig.Contains(t, p.Call("POST /v1/flows/f/"+string(command), "", http.StatusOK), `"done":"`+done)
	}
	want(flow.Resume, "The flow was not paused.")
	want(flow.CloseRound, "Nothing was closed")
	want(flow.Flush, "No message was waiting")
	want(flow.Pause, "The flow is paused.")
	want(flow.Pause, "The flow was paused already.")
	p.Shelve("/", "a", "b")
	want(flow.CloseRound, "Round 1 is closed, with 2 messages. Nothing leaves until")
	p.Shelve("/", "c")
	want(flow.Flush, "The flush has made 3 messages due now.")
	p.Await("f", rig.Counts{Received: 3, Delivered: 3})
}

func TestAFlowIsInTheFileForAsLongAsTheFileNamesIt(t *testing.T) {
	t.Parallel()
	top := "upstream: " + rig.Refusing(t)
	p := rig.Open(t, top+"\nflows: [{id: f, match: {path: /f}, strategy: {batches: [1]}}]")
	p.Call("PUT /v1/flows/f", "{match: {path: /f}, strategy: {batches: [2]}}", http.StatusOK)
	p.Call("PUT /v1/flows/g", "{match: {path: /g}, strategy: {batches: [2]}}", http.StatusCreated)
	if f, g := p.Status("f"), p.Status("g"); !f.InFile || g.InFile {
		t.Errorf("in_file is %v for the file's flow, and %v for the other", f.InFile, g.InFile)
	}
	expect.Must(0, p.Proxy.Reload(t.Context(), expect.Must(flow.Parse("flows.yaml", []byte(top)))))
	if f := p.Status("f"); f.InFile || f.Config.Strategy.Batches[0] != 2 {
		t.Errorf("under a file without flows, the flow is %+v", f)
	}
}
