//go:build unix

package main_test

import (
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/strategy"
)

func TestEditingAFlowLosesNothing(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	trace := filepath.Join(t.TempDir(), "day.csv")
	if err := os.WriteFile(trace, []byte("time,rate\n0,5\n10,9\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	v := newVisit(t, rig.Command{File: "upstream: " + rig.Refusing(t) + `
flows:
  - id: fields
    match: {path: /1, methods: [PUT], json: {note: ""}}
    seed: 9007199254740993
    max_rate: 2.5
    round: {messages: 9, idle: 3s}
    strategy:
      curves: [{f: "1", over: 5s}, {f: t, domain: [0, pi], over: 2s, discard: 10%}]
      dropout: {chance: 0.1, per: device}
      delay: 2s
  - {id: per, match: {path: /3}, strategy: {batches: [1], dropout: {chance: 0, per: device}}}
  - {id: zero, match: {path: /4}, strategy: {dropout: 0}}
  - {id: text, match: {path: /2}, round: {manual: true}, strategy: {trace: "` + trace + `", over: 1m}}`})
	v.must(os.Remove(trace))
	v.signIn()
	edit := func(id string, meanwhile func()) {
		t.Helper()
		before := v.server.Status(id).Config
		v.open("editor/" + id)
		v.see("Edit " + id)
		meanwhile()
		v.press("Apply")
		v.see("the flow has these settings already", "No message has come yet")
		if after := v.server.Status(id).Config; !reflect.DeepEqual(after, before) {
			t.Errorf("the flow was\n%+v\nand is\n%+v", before, after)
		}
	}
	// decline clicks a tab, and says no to the question that comes.
	decline := func(tab, question string) {
		t.Helper()
		v.answerQuestions(false)
		v.click(selected("[data-tab="+tab+"]"), 1)
		v.wantAsked(question)
		v.await(selected("[data-tab=YAML] :checked"))
	}
	typeAtEnd := func(keys string) {
		t.Helper()
		v.run(`(e => (e.focus(), e.setSelectionRange(1e6, 1e6)))(` + selected("textarea") + `)`)
		v.must(v.Type(keys))
	}

	edit("fields", func() {
		for _, tab := range []string{"Points", "Batches", "Rate", "YAML", "Curve"} { // as the arrow keys go
			v.choose(tab)
		}
	})
	edit("per", func() {})
	edit("zero", func() {})
	edit("text", func() {
		decline("Curve", "only YAML")
		typeAtEnd("x")
		v.await(`document.querySelector("[aria-label=Strategy] .fault")?.innerText.startsWith("Line ")`)
		decline("Points", "has a fault")
		typeAtEnd(kb.Backspace)
	})
	v.wantCleanPage()
}

func TestADraftIsCopiedOrGivenToAnotherFlow(t *testing.T) {
	t.Parallel()
	v := newVisit(t, rig.Command{File: "upstream: " + rig.Refusing(t) + "\nflows: [{id: updates, max_rate: 7, strategy: {batches: [1]}}]"})
	v.signIn()
	v.press("Strategy editor")
	v.press("Ramp")
	v.run(`navigator.clipboard.writeText = async (text) => void (window.copied = text)`)
	v.press("Copy as YAML")
	v.see("Copied")
	text, err := browser.Eval[string](v.Page, "copied")
	v.must(err)
	copied, err := flow.Parse("copied", []byte(text))
	if err != nil || copied.Flows[0].Strategy.Curves[0].F != "t" {
		t.Fatalf("it copied (error: %v):\n%s", err, text)
	}

	v.press("Bell")
	v.choose("YAML")
	v.paste(text)
	v.see("along t over")
	v.choose("Curve")
	v.wantCleanPage()

	v.press("Create flow")
	v.await(`document.activeElement.name === "id" && ` + browser.Says("There is a flow with this id already"))
	v.fill("target", "updates"+kb.Enter)
	v.see("The change is applied")
	want := flow.Flow{ID: "updates", MaxRate: 7, Round: strategy.Round{Messages: 1000}, Strategy: copied.Flows[0].Strategy}
	if got := v.server.Status("updates").Config; !reflect.DeepEqual(got, want) {
		t.Errorf("the flow is\n%+v\nnot\n%+v", got, want)
	}
}

// manualFlow is a flow file whose one flow, a, keeps its messages until its round is closed.
func manualFlow(upstream string) string {
	return "upstream: " + upstream + "\nflows: [{id: a, reply: ack, round: {manual: true}, strategy: {points: [{at: 1h, send: 100%}]}}]"
}

func TestTheEditorSaysWhatAChangeDoesToWaitingMessages(t *testing.T) {
	inBothBrowsers(t, func(v visit) {
		other := rig.NewUpstream(v.T)
		v.serve(rig.Command{File: manualFlow(rig.Refusing(v.T))})
		v.server.Shelve("/", rig.Numbered("closed", 40)...)
		v.server.Tell("a", flow.CloseRound)
		v.server.Shelve("/", rig.Numbered("open", 60)...)
		v.open("editor/a")
		v.see("Nothing changes", "next restart or reload undoes the change")
		v.fill("strategy.dropout.chance", "1")
		v.fill("upstream", other.URL)
		warnings := []string{
			"takes over 60 waiting messages, and would drop about 60 of them",
			"The old strategy stays for the 40 messages",
			"The 100 waiting messages will go to " + other.URL,
		}
		v.see(warnings...)

		v.answerQuestions(false)
		v.press("Apply")
		v.wantAsked(append(warnings, "next restart")...)
		if config := v.server.Status("a").Config; config.Strategy.Dropout != nil {
			v.Fatalf("after a no, the flow is %+v", config)
		}
		v.answerQuestions(true)
		v.press("Apply")
		v.see("The change is applied, until the server restarts")
		v.press("Flush")
		v.see("The flush has made 100 messages due now")
		v.server.Await("a", rig.Counts{Received: 100, Delivered: 40, Dropped: 60})
		other.Await(40)
	})
}

func TestAStaleEditorOverwritesNothing(t *testing.T) {
	inBothBrowsers(t, func(v visit) {
		const theirs = "PUT /v1/flows/a\n" +
			"{reply: ack, seed: 7, max_rate: 9, round: {manual: true}, strategy: {points: [{at: 1h, send: 100%}]}}"
		v.serve(rig.Command{File: manualFlow(rig.Refusing(v.T))})
		v.open("editor/a")
		v.fill("strategy.dropout.chance", "0.5")
		v.answerQuestions(true, theirs)
		v.press("Apply")
		v.see("Nothing was applied", "Someone has changed seed and max_rate")
		if config := v.server.Status("a").Config; config.Strategy.Dropout != nil || config.MaxRate != 9 {
			v.Fatalf("the flow is %+v", config)
		}

		v.reload() // The draft still knows which flow it began as.
		v.press("Keep my changes on top")
		v.see("The YAML tab also has seed and max_rate")
		v.press("Apply")
		v.see("The change is applied")
		if config := v.server.Status("a").Config; config.Strategy.Dropout.P != "0.5" || config.MaxRate != 9 || *config.Seed != 7 {
			v.Fatalf("the flow is %+v", config)
		}

		v.press("Edit")
		v.fill("strategy.dropout.chance", "0.25")
		v.answerQuestions(true, "DELETE /v1/flows/a")
		v.press("Apply")
		v.see("Nothing was applied", "This flow has been removed")
		v.server.Call("GET /v1/flows/a", "", http.StatusNotFound)
		v.wantValue("strategy.dropout.chance", "0.25")
	})
}

func TestDraftsSurviveAReloadAndAVisitElsewhere(t *testing.T) {
	inBothBrowsers(t, func(v visit) {
		v.serve(rig.Command{Args: []string{"--tasks"}})
		for view, field := range map[string]string{"editor": "round.messages", "submit": "rounds"} {
			v.open(view)
			v.fill(field, "77")
			v.reload()
			v.wantValue(field, "77")
			v.press("Resources")
			v.see("CPU cores")
			v.run("history.back()")
			v.wantValue(field, "77")
			v.press("Discard changes")
			v.await(named(field) + `.value !== "77"`)
			v.reload()
			v.await(named(field) + `?.value.startsWith("10")`)
		}

		v.open("flows?contains=x")
		v.fill("filter", "abc")
		v.press("New flow")
		v.see("Preview")
		v.run("history.back()")
		v.wantValue("filter", "abc")
	})
}

func TestTheEditorTakesWhatPeopleType(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	v := newVisit(t, rig.Command{Args: []string{"--upstream", rig.Refusing(t)}})
	v.signIn()
	v.press("New flow")
	v.press("Add a window")
	v.press("Ramp") // This is the first window's.
	v.wantValue("strategy.curves[0].f", "t")
	v.wantValue("strategy.curves[1].f", "1")

	v.choose("Points")
	v.fill("strategy.points[2].at", "1m")
	v.press("Add a point")
	v.wantValue("strategy.points[3].at", "1m10s")

	v.choose("Batches")
	v.fill("strategy.batches", "20,100, 1,000")
	v.fill("strategy.max_wait", "5s ")
	v.fill("round.messages", "2,500 ")
	v.fill("match.path", "/v1/update ")
	v.fill("messages", "many")
	v.see("This must be a whole number above 0")
	v.wantValue("round.messages", "2,500 ")
	v.press("Create flow")
	v.see("The flow updates is created")
	config := v.server.Status("updates").Config
	if config.Match.Path != "/v1/update" || config.Round.Messages != 2500 || !slices.Equal(config.Strategy.Batches, []int{20, 100, 1000}) {
		t.Errorf("the flow is %+v", config)
	}
	v.wantCleanPage()
}

func TestAFaultInAKeyWithoutAFieldHasARemedy(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	const file = "flows: [{id: a, reply: ack, max_attempts: 3, strategy: {batches: [1]}}]"
	v := newVisit(t, rig.Command{File: "upstream: " + rig.Refusing(t) + "\n" + file})
	v.signIn()
	v.open("editor/a")
	v.await(`(e => e && (e.focus(), true))(` + named("reply") + `)`)
	v.must(v.Type("t")) // the upstream's answer
	v.see("max_attempts: needs `reply: ack`")
	v.press("Edit as YAML")
	v.await(`(text => text?.includes("max_attempts: 3") && !text.includes("ack"))(` + selected("textarea") + `?.value)`)
	v.choose("Batches")
	v.press("Remove max_attempts")
	v.press("Apply")
	v.see("The change is applied")
	if s := v.server.Status("a"); s.Reply != flow.Hold || s.Config.MaxAttempts != 0 {
		t.Errorf("the flow is %+v", s.Config)
	}
}

func TestWhatPassesBecomesAFlowAndLinksGoIntoItsFile(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	up := rig.NewUpstream(t)
	v := newVisit(t, rig.Command{Args: []string{"--upstream", up.URL, "--up", "50MB/s"}})
	v.server.Say(rig.Request("POST /v2/weights?round=1", "abc")).Answer(http.StatusOK)
	v.signIn()
	v.see("Passing unshaped", "POST /v2/weights")
	v.press("Make a flow")
	v.see("In force now: Each sender has a link with")

	v.fill("network.down", "fast")
	v.await(selected("[name='network.down'][aria-invalid]"))
	v.fill("network.down", "40Mbit/s")
	v.fill("profiles", "fleet.csv")
	v.run(`navigator.clipboard.writeText = async (text) => void (window.copied = text)`)
	v.press("Copy as YAML")
	v.see("Copied")
	copied, err := flow.Parse("copied", []byte(expect.Must(browser.Eval[string](v.Page, "copied"))))
	if err != nil || *copied.Network.Down.Fixed != 5e6 || copied.Profiles != "fleet.csv" || len(copied.Flows) != 1 {
		t.Fatalf("it copied %+v (error: %v)", copied, err)
	}

	v.press("Create flow")
	v.see("The flow weights is created", "The links and profiles are not applied")
	v.server.Say(rig.Request("POST /v2/weights?round=2", "abc")).Answer(http.StatusOK)
	v.see("Delivered\n1")
	v.wantCleanPage()
}
