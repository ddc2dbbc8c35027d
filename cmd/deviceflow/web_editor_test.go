//go:build unix

package main_test

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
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
  - {id: text, match: {path: /2}, round: {manual: true}, strategy: {trace: "` + trace + `", over: 1m}}`})
	v.must(os.Remove(trace))
	v.signIn()
	edit := func(id string, meanwhile func()) {
		t.Helper()
		before := v.server.Status(id).Config
		v.run(`location.hash = "#/editor/` + id + `"`)
		v.see("Edit " + id)
		meanwhile()
		v.press("Apply")
		v.see("No message has come yet")
		if after := v.server.Status(id).Config; !reflect.DeepEqual(after, before) {
			t.Errorf("the flow was\n%+v\nand is\n%+v", before, after)
		}
	}
	// decline clicks a tab, and says no to the question that comes.
	decline := func(tab, question string) {
		t.Helper()
		v.run(`window.asked = ""; window.confirm = (text) => void (asked = text)`)
		v.do(chromedp.Click(chromedp.CSS("[data-tab=" + tab + "]")))
		v.must(v.Await(`asked.includes("` + question + `") && document.querySelector("[data-tab=YAML] :checked")`))
	}

	edit("fields", func() {
		for _, tab := range []string{"Points", "Batches", "Rate", "YAML", "Curve"} { // as the arrow keys go
			v.choose(tab)
		}
	})
	edit("text", func() {
		decline("Curve", "only YAML")
		v.do(chromedp.SendKeys(chromedp.CSS("textarea"), "x"))
		v.must(v.Await(`document.querySelector("[aria-label=Strategy] .fault")?.innerText.startsWith("Line ")`))
		decline("Points", "has a fault")
		v.do(chromedp.SendKeys(chromedp.CSS("textarea"), kb.Backspace))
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
	text, err := browser.Eval[string](v.Tab, "copied")
	v.must(err)
	copied, err := flow.Parse("copied", []byte(text))
	if err != nil || copied.Flows[0].Strategy.Curves[0].F != "t" {
		t.Fatalf("it copied (error: %v):\n%s", err, text)
	}

	v.press("Create flow")
	v.must(v.Await(`document.activeElement.name === "id" && ` + browser.Says("There is a flow with this id already")))
	v.fill("target", "updates"+kb.Enter)
	v.see("The strategy is applied")
	want := flow.Flow{ID: "updates", MaxRate: 7, Round: strategy.Round{Messages: 1000}, Strategy: copied.Flows[0].Strategy}
	if got := v.server.Status("updates").Config; !reflect.DeepEqual(got, want) {
		t.Errorf("the flow is\n%+v\nnot\n%+v", got, want)
	}
	v.wantCleanPage()
}
