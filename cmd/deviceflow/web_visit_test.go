//go:build unix

package main_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/server/api"
)

// hostile is text that would run a script if the page took it for HTML.
const hostile = `<img src=x onerror=alert(1)>`

// A visit is a user at the web page of a server.
type visit struct {
	*testing.T
	*browser.Tab
	server *rig.Process
}

func newVisit(t *testing.T, c rig.Command) visit {
	tab, err := browser.Open(t.Context(), program.Need(t, "chromium"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tab.Close)
	return visit{t, tab, rig.Start(t, c)}
}

func (v visit) must(err error) {
	v.Helper()
	if err != nil {
		v.Fatal(err)
	}
}

func (v visit) do(actions ...chromedp.Action[chromedp.Void]) {
	v.Helper()
	for _, action := range actions {
		_, err := browser.Run(v.Tab, action)
		v.must(err)
	}
}

func (v visit) run(script string) {
	v.Helper()
	_, err := browser.Eval[any](v.Tab, script)
	v.must(err)
}

// choose goes to a tab.
func (v visit) choose(tab string) {
	v.Helper()
	v.do(chromedp.Click(chromedp.CSS("[data-tab=" + tab + "]")))
	v.must(v.Await(fmt.Sprintf(`document.querySelector("[data-tab=%s] :checked")`, tab)))
}

// signIn follows a new link.
func (v visit) signIn() {
	v.Helper()
	v.do(chromedp.Navigate(api.Link(v.server.Admin, rig.Token)))
	v.see("Strategy editor")
}

// see waits until the page shows a text.
func (v visit) see(text string) {
	v.Helper()
	v.must(v.Await(browser.Says(text)))
}

// press uses the keyboard on the first link or button that has this text.
func (v visit) press(text string) {
	v.Helper()
	element := fmt.Sprintf(`[...document.querySelectorAll("a, button:enabled")].find(e => e.innerText === %q)`, text)
	v.must(v.Await(`(e => e && (e.focus(), true))(` + element + `)`))
	v.do(chromedp.KeyEvent(kb.Enter))
}

// fill types over what a field holds.
func (v visit) fill(name, text string) {
	v.Helper()
	v.must(v.Await(fmt.Sprintf(`(e => e && (e.focus(), e.select(), true))(document.getElementsByName(%q)[0])`, name)))
	v.do(chromedp.KeyEvent(text))
}

// wantCleanPage requires a silent console, no request to another host, and no element that hostile text made.
func (v visit) wantCleanPage() {
	v.Helper()
	v.must(v.Await(`!document.querySelector("main img")`))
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
