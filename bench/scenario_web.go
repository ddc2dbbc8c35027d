//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/server/api"
)

var chromium = &tool{"chromium", "--version", debian("chromium", "chromium").obtain}

func init() {
	register(scenario{name: "web", needs: []*tool{deviceflow, chromium, nginx, wrk}, run: timeWebPage})
}

// painted is JavaScript that waits for a condition, and gives the page's clock once that has been drawn.
const painted = `const painted = holds => new Promise(done => { const look = () => holds() ?
	requestAnimationFrame(() => setTimeout(() => done(performance.now()))) : setTimeout(look, 1); look() });`

// A webLab is a proxy with many flows, and a browser on the other core.
type webLab struct {
	*lab
	proxy *proxy
	tab   *browser.Tab

	clients []*api.Client // that stand in for pages
}

func timeWebPage(ctx context.Context, l *lab, _ scenario) error {
	s, err := l.startSink(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	w, flows := webLab{lab: l}, append([]flow.Flow{forwarding(floodID, flow.Hold)}, mixedFlows(sized(l.options, 999, 20))...)
	if w.proxy, err = l.startProxy(ctx, s.address, flows...); err != nil {
		return err
	}
	defer w.proxy.close()
	if w.tab, err = browser.Open(ctx, l.paths[chromium]); err != nil {
		return err
	}
	defer w.tab.Close()

	l.report.heading("The web page")
	l.report.paragraph("The proxy has %s flows. Chromium runs without a GPU, on the other core.", whole(len(flows)))
	return errors.Join(w.timeFirstView(), w.timeTyping(), w.measureOpenPage(ctx))
}

// open loads the page afresh from its sign-in link, and returns the milliseconds until it shows the flows.
func (w webLab) open() (float64, error) {
	for _, url := range []string{"about:blank", api.Link(w.proxy.admin, os.Getenv(api.TokenVariable))} {
		if _, err := browser.Run(w.tab, chromedp.Navigate(url)); err != nil {
			return 0, err
		}
	}
	return browser.Eval[float64](w.tab, `{`+painted+`painted(() => document.querySelector("td a")) }`)
}

func (w webLab) show(view, selector string) error {
	_, err := browser.Eval[any](w.tab, fmt.Sprintf("location.hash = %q", view))
	return errors.Join(err, w.tab.Await(fmt.Sprintf("document.querySelector(%q)", selector)))
}

func (w webLab) timeFirstView() (err error) {
	times := make([]float64, w.repeats)
	for i := 0; i < len(times) && err == nil; i++ {
		times[i], err = w.open()
	}
	w.report.atMost("Web page: from the link to the drawn list of flows, worst of "+whole(len(times)), "%.0f ms", 1000, slices.Max(times))
	return err
}

func (w webLab) timeTyping() error {
	const formula, field = "sin(t*1.23456789) + 1.987654321", `document.querySelector(".formula")`
	if err := w.show("#/editor", ".formula"); err != nil {
		return err
	}
	if _, err := browser.Eval[any](w.tab, field+`.select(); addEventListener("keydown", e => window.pressed = e.timeStamp)`); err != nil {
		return err
	}
	if _, err := browser.Run(w.tab, chromedp.SendKeys(chromedp.CSS(".formula"), formula[:22])); err != nil {
		return err
	}
	var times []float64
	for i := 22; i < len(formula); i++ { // each of these keys leaves a curve that can be drawn
		time.Sleep(200 * time.Millisecond)
		if _, err := browser.Run(w.tab, chromedp.KeyEvent(formula[i:i+1])); err != nil {
			return err
		}
		took, err := browser.Eval[float64](w.tab, fmt.Sprintf(
			`{`+painted+`painted(() => document.querySelector("#preview .note").textContent.includes(%q)).then(now => now - pressed) }`,
			formula[:i+1]+" over"))
		if err != nil {
			return err
		}
		times = append(times, took)
	}
	w.report.atMost("Web page: from a key to the drawn preview, worst of "+whole(len(times)), "%.0f ms", 100, slices.Max(times))
	return nil
}
