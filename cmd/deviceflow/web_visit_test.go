//go:build unix

package main_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/server/api"
)

// hostile is text that would run a script if the page took it for HTML.
const hostile = `<img src=x onerror=alert(1)>`

// A visit is a user at the web page of a server.
type visit struct {
	*testing.T
	browser.Page
	server *rig.Process
}

func openChromium(t *testing.T) *browser.Tab {
	tab, err := browser.Open(t.Context(), program.Need(t, "chromium"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tab.Close)
	return tab
}

func newVisit(t *testing.T, c rig.Command) visit { return visit{t, openChromium(t), rig.Start(t, c)} }

// inBothBrowsers runs a slow test in Chromium and in Firefox. The test starts its own server.
func inBothBrowsers(t *testing.T, test func(v visit)) {
	program.Slow(t)
	t.Parallel()
	t.Run("Chromium", func(t *testing.T) { test(visit{T: t, Page: openChromium(t)}) })
	t.Run("Firefox", func(t *testing.T) { test(visit{T: t, Page: browser.OpenFirefox(t)}) })
}

// serve starts a server, and signs in to it.
func (v *visit) serve(c rig.Command) {
	v.Helper()
	v.server = rig.Start(v.T, c)
	v.signIn()
}

func (v visit) must(err error) {
	v.Helper()
	if err != nil {
		v.Fatal(err)
	}
}

// await waits until a JavaScript expression is truthy.
func (v visit) await(expression string) {
	v.Helper()
	v.must(browser.Await(v.Page, expression))
}

func (v visit) run(script string) {
	v.Helper()
	_, err := v.Evaluate(script)
	v.must(err)
}

// open goes to a view, such as flows/updates, and waits until the last one has gone.
func (v visit) open(view string) {
	v.Helper()
	v.run(fmt.Sprintf(`new Promise((done) => {
		addEventListener("hashchange", () => done());
		if (location.hash === %[1]q) done();
		location.hash = %[1]q;
	})`, "#/"+view))
}

// reload loads the page again, and waits until the old one has gone.
func (v visit) reload() {
	v.Helper()
	v.run("window.isOld = true; setTimeout(() => location.reload())")
	v.await("!window.isOld")
}

// freeze makes the view stand still, as in a tab that is out of sight, until document.hidden is deleted.
// The page reads that property before each refresh, so once it has, no earlier refresh is still under way.
func (v visit) freeze() {
	v.Helper()
	v.run(`new Promise((done) => Object.defineProperty(document, "hidden", {configurable: true, get: () => (done(), true)}))`)
}

// click uses the mouse, count times, on the element that an expression finds.
func (v visit) click(element string, count int) {
	v.Helper()
	v.await(`(e => e && (e.scrollIntoView({block: "center"}), true))(` + element + `)`)
	middle := func(start, size string) float64 {
		v.Helper()
		script := fmt.Sprintf("(box => box.%s + box.%s / 2)(%s.getBoundingClientRect())", start, size, element)
		at, err := browser.Eval[float64](v.Page, script)
		v.must(err)
		return at
	}
	v.must(v.Click(middle("x", "width"), middle("y", "height"), count))
}

// choose goes to a tab.
func (v visit) choose(tab string) {
	v.Helper()
	v.click(selected("[data-tab="+tab+"]"), 1)
	v.await(selected("[data-tab=" + tab + "] :checked"))
}

// signIn follows a new link.
func (v visit) signIn() {
	v.Helper()
	v.must(v.Navigate(api.Link(v.server.Admin, rig.Token)))
	v.see("Strategy editor")
}

// see waits until the page shows all of some texts.
func (v visit) see(texts ...string) {
	v.Helper()
	for _, text := range texts {
		v.await(browser.Says(text))
	}
}

// press uses the keyboard on the first link or button that has this text.
func (v visit) press(text string) {
	v.Helper()
	v.await(`(e => e && (e.focus(), true))(` + labelled(text) + `)`)
	v.must(v.Type(kb.Enter))
}

// fill types over what a field holds.
func (v visit) fill(name, text string) {
	v.Helper()
	v.await(`(e => e && (e.focus(), e.select(), true))(` + named(name) + `)`)
	v.must(v.Type(text))
}

// paste puts a text in place of that of the view's text area.
func (v visit) paste(text string) {
	v.Helper()
	v.await(selected("textarea"))
	v.run(fmt.Sprintf(`(e => (e.value = %q, e.dispatchEvent(new Event("input"))))(%s)`, text, selected("textarea")))
}

// wantValue waits until a field holds a text.
func (v visit) wantValue(name, text string) {
	v.Helper()
	v.await(fmt.Sprintf("%s?.value === %q", named(name), text))
}

// answerQuestions makes the user give one answer to every question from now on. Before the next answer, someone else
// makes some calls to the API. Each is a method and a path, and then may have a line break and a body.
func (v visit) answerQuestions(answer bool, meanwhile ...string) {
	v.Helper()
	v.run(fmt.Sprintf(`{
		const calls = %s;
		window.asked = "";
		window.confirm = (question) => {
			for (const call of calls.splice(0)) {
				const [line, ...body] = call.split("\n");
				const request = new XMLHttpRequest();
				request.open(...line.split(" "), false);
				request.setRequestHeader("Authorization", "Bearer %s");
				request.send(body.join("\n"));
				if (request.status >= 300) question = request.responseText;
			}
			asked = question;
			return %v;
		};
	} true`, expect.Must(json.Marshal(append([]string{}, meanwhile...))), rig.Token, answer))
}

// wantAsked waits until the last question since answerQuestions has all of some texts.
func (v visit) wantAsked(texts ...string) {
	v.Helper()
	v.await("asked")
	question, err := browser.Eval[string](v.Page, "asked")
	v.must(err)
	rig.Contains(v.T, question, texts...)
}

// These return the expressions for an element.

func selected(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }
func named(name string) string        { return fmt.Sprintf("document.getElementsByName(%q)[0]", name) }

func labelled(text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll("a, button:enabled:not([aria-busy])")].find(e => e.innerText === %q)`, text)
}

// wantCleanPage requires a silent console, no request to another host, and no element that hostile text made.
func (v visit) wantCleanPage() {
	v.Helper()
	v.await(`!document.querySelector("main img")`)
	console, requests := v.TakeLogs()
	if len(console) > 0 || len(requests) == 0 {
		v.Errorf("after %d requests, the console has %q", len(requests), console)
	}
	for _, url := range requests {
		if !strings.HasPrefix(strings.TrimPrefix(url, "blob:"), "http://"+v.server.Admin+"/") || strings.Contains(url, rig.Token) {
			v.Errorf("the page asked for %s", url)
		}
	}
}

// drawn is the expression that holds when a chart's series is more than a flat line.
func drawn(series string) string {
	return fmt.Sprintf(`document.querySelector('[data-series=%q]')?.getBBox().height > 30`, series)
}
