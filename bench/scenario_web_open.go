//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/server/api"
)

const (
	// recordedSeconds is how long the page's requests are recorded for.
	recordedSeconds = 4
	// manyPages makes the cost of one stand out from the spread of the trials.
	manyPages = 50
)

// A view is what stands beside a flood: nothing, the page in a browser, or a replay of the page's requests.
type view struct {
	label, hash, selector string
	recorded              []pageRequest
	pages                 int // that are replayed

	rates, cpus []float64
}

type pageRequest struct {
	Path string
	At   float64 // milliseconds into the recording
}

// measureOpenPage floods one flow while the page shows that flow, the list, or nothing. The browser takes
// from wrk's core, so replays tell the proxy's share of the loss from the browser's.
func (w webLab) measureOpenPage(ctx context.Context) (err error) {
	w.clients = make([]*api.Client, manyPages)
	for i := range w.clients {
		if w.clients[i], err = api.NewClient(w.proxy.admin); err != nil {
			return err
		}
	}
	views := []view{{label: "Closed"}}
	for _, v := range []view{
		{label: "The list of flows", hash: "#/flows", selector: "td a"},
		{label: "The busy flow", hash: "#/flows/" + floodID, selector: "df-chart"},
	} {
		if _, err = w.flood(ctx, w.proxy.address, smallBody, warmUpSeconds); err != nil {
			return err
		}
		if _, v.recorded, err = w.watch(ctx, &v, recordedSeconds); err != nil {
			return err
		}
		views = append(views, view{label: v.label + ", in the browser", hash: v.hash, selector: v.selector},
			view{label: v.label + ", replayed", recorded: v.recorded, pages: 1},
			view{label: fmt.Sprintf("%s, replayed for %d pages", v.label, manyPages), recorded: v.recorded, pages: manyPages})
	}
	for _, v := range inTurns(w.repeats, views) {
		s, _, err := w.watch(ctx, v, w.seconds)
		if err != nil {
			return fmt.Errorf("%s: %w", v.label, err)
		}
		v.rates = append(v.rates, s.rate)
		v.cpus = append(v.cpus, s.cpu)
	}

	worst := 0.0
	rows := [][]string{{"The page shows", "Requests a second", "Slowest to fastest", "Lost", "The proxy's CPU µs a request", "Core in use"}}
	for _, v := range views {
		rate, cpu := median(v.rates), median(v.cpus)
		spread := whole(slices.Min(v.rates)) + " to " + whole(slices.Max(v.rates))
		lost := 100 * (1 - rate/median(views[0].rates))
		rows = append(rows, []string{
			v.label, whole(rate), spread,
			fmt.Sprintf("%.1f%%", lost), fmt.Sprintf("%.2f", cpu), fmt.Sprintf("%.0f%%", rate*cpu/1e4),
		})
		if v.pages == manyPages {
			worst = max(worst, lost/manyPages)
		}
	}
	w.report.table(rows)
	w.report.paragraph("Medians of %d × %d s of `hold` with `batches: [1]`, taken in turns. "+
		"The browser shares its core with wrk and the sink. "+
		"A replay makes the requests that the page made in %d s of such a flood, without a browser.", w.repeats, w.seconds, recordedSeconds)
	what := fmt.Sprintf("Web page: throughput that the proxy loses for each of %d that are replayed", manyPages)
	w.report.atMost(what, "%.2f%%", 3, worst)
	return nil
}

// watch floods the proxy beside a view, and returns what the browser asked for meanwhile.
func (w webLab) watch(ctx context.Context, v *view, seconds int) (s score, asked []pageRequest, err error) {
	if err := w.visit(v); err != nil {
		return s, nil, err
	}
	replaying, stop := context.WithCancel(ctx)
	defer stop()
	replayed := make(chan error, 1)
	go func() { replayed <- w.replay(replaying, v) }()

	before, beforeErr := w.proxy.cpu()
	f, floodErr := w.flood(ctx, w.proxy.address, smallBody, seconds)
	after, afterErr := w.proxy.cpu()
	stop()
	if v.hash != "" {
		asked, err = browser.Eval[[]pageRequest](w.tab, fmt.Sprintf(`performance.getEntriesByType("resource")
			.map(r => ({Path: r.name.slice(location.origin.length), At: r.startTime - began})).filter(r => r.At < %d)`, 1000*seconds))
		if err == nil && len(asked) < seconds/2 {
			err = fmt.Errorf("the page stopped refreshing: it asked only for %v", asked)
		}
	}
	s = score{rate: float64(f.Answered) / f.duration().Seconds(), cpu: float64((after - before).Microseconds()) / float64(f.Answered)}
	return s, asked, errors.Join(err, beforeErr, floodErr, afterErr, <-replayed)
}

// visit has the browser show a view, or a blank page.
func (w webLab) visit(v *view) error {
	if v.hash == "" {
		_, err := browser.Run(w.tab, chromedp.Navigate("about:blank"))
		time.Sleep(300 * time.Millisecond) // for it to tidy up
		return err
	}
	if _, err := w.open(); err != nil {
		return err
	}
	if err := w.show(v.hash, v.selector); err != nil {
		return err
	}
	time.Sleep(time.Second) // loading is timed apart; this measures a page that stays open
	_, err := browser.Eval[any](w.tab, `performance.clearResourceTimings(); window.began = performance.now()`)
	return err
}

// replay makes a view's requests over and over until ctx ends, for each of its pages on a connection of its own.
func (w webLab) replay(ctx context.Context, v *view) error {
	const lap = recordedSeconds * time.Second
	var pages errgroup.Group
	for page, client := range w.clients[:v.pages] {
		began := time.Now().Add(time.Duration(page) * time.Second / manyPages) // they were not opened together
		pages.Go(func() error {
			for i := 0; ; i++ {
				r := v.recorded[i%len(v.recorded)]
				late := time.Since(began) - time.Duration(i/len(v.recorded))*lap - time.Duration((r.At-v.recorded[0].At)*1e6)
				err := sleep(ctx, -late)
				if err == nil {
					err = ask(ctx, client, "GET "+r.Path, "")
				}
				if ctx.Err() != nil {
					return nil
				}
				if err != nil {
					return err
				}
				if late > time.Second {
					return fmt.Errorf("the replay is %v behind, and so lighter than the pages would be", late)
				}
			}
		})
	}
	return pages.Wait()
}
