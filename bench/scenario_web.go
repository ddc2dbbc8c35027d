//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/api"
	"github.com/simdc/deviceflow/internal/rig/browser"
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
	return errors.Join(w.timeFirstView(), w.timeTyping(), w.weighOpenPage(ctx))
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
			`{`+painted+`painted(() => document.querySelector("#preview .note").textContent.includes(%q)).then(now => now - pressed) }`, formula[:i+1]+" over"))
		if err != nil {
			return err
		}
		times = append(times, took)
	}
	w.report.atMost("Web page: from a key to the drawn preview, worst of "+whole(len(times)), "%.0f ms", 100, slices.Max(times))
	return nil
}

// weighOpenPage floods one flow while the page shows that flow, the list, or nothing.
func (w webLab) weighOpenPage(ctx context.Context) error {
	type view struct {
		label, hash, selector string
		rates, cpus           []float64
	}
	views := []view{
		{label: "Closed"},
		{label: "The list of flows", hash: "#/flows", selector: "td a"},
		{label: "The busy flow", hash: "#/flows/" + floodID, selector: "df-chart"},
	}
	if _, err := w.flood(ctx, w.proxy.address, smallBody, warmUpSeconds); err != nil {
		return err
	}
	for _, v := range inTurns(w.repeats, views) {
		_, err := browser.Run(w.tab, chromedp.Navigate("about:blank"))
		if v.hash != "" {
			_, err = w.open()
			err = errors.Join(err, w.show(v.hash, v.selector))
		}
		time.Sleep(time.Second) // loading is timed above; this weighs a page that stays open
		w.tab.Heard()
		before, beforeErr := w.proxy.cpu()
		f, floodErr := w.flood(ctx, w.proxy.address, smallBody, w.seconds)
		after, afterErr := w.proxy.cpu()
		if _, asked := w.tab.Heard(); v.hash != "" && w.seconds > 1 && strings.Count(strings.Join(asked, " "), "/v1/flows") < w.seconds/2 {
			err = fmt.Errorf("the page stopped refreshing: it asked only for %q", asked)
		}
		if err = errors.Join(err, beforeErr, floodErr, afterErr); err != nil {
			return err
		}
		v.rates = append(v.rates, float64(f.Answered)/f.duration().Seconds())
		v.cpus = append(v.cpus, float64((after-before).Microseconds())/float64(f.Answered))
	}
	rows, worst := [][]string{{"The page shows", "Requests a second", "Slowest to fastest", "The proxy's CPU µs a request", "Core in use"}}, 0.0
	for _, v := range views {
		rate, cpu, spread := median(v.rates), median(v.cpus), whole(slices.Min(v.rates))+" to "+whole(slices.Max(v.rates))
		rows = append(rows, []string{v.label, whole(rate), spread, fmt.Sprintf("%.2f", cpu), fmt.Sprintf("%.0f%%", rate*cpu/1e4)})
		worst = max(worst, 100*(1-rate/median(views[0].rates)))
	}
	w.report.table(rows)
	w.report.paragraph("Medians of %d × %d s of `hold` with `batches: [1]`, taken in turns. The browser shares its core with wrk and the sink.", w.repeats, w.seconds)
	w.report.atMost("Web page: throughput lost while it is open", "%.1f%%", 3, worst)
	return nil
}
