//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/flow"
)

const uploadsAtOnce = 20

func init() {
	register(scenario{name: "large", run: uploadLarge, contenders: []contender{
		nginxStreaming.contender("nginx").asBaseline(),
		ours("pass", "pass-through", forwards),
		ours("hold", "`hold`", forwards, batchingAll(flow.Hold)),
		ours("ack", "`ack`", relays, batchingAll(flow.Ack)),
		ours("redis-ack", "`ack`", relays, batchingAll(flow.Ack)).onRedis(),
		ours("bodies-ack", "`ack`", relays, batchingAll(flow.Ack)).onRedisWithBodies(),
		direct,
	}})
}

// The size of nginx's buffer matters: it is some 40% slower with 64 KB, and slows again past 4 MB.
var nginxStreaming = nginxWith(nginxUpstream + `
	server {
		listen $LISTEN;
		client_max_body_size 0;
		client_body_buffer_size 2m;
		location / {
			proxy_pass http://sink;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_request_buffering off;
		}
	}
`)

// batchingAll returns a flow that sends nothing until it has all the uploads, so that it must keep them all at once.
func batchingAll(reply flow.Reply) flow.Flow {
	f := forwarding(floodID, reply)
	f.Strategy.Batches = []int{uploadsAtOnce}
	return f
}

// uploadFigures are a contender's figures so far, with one value for each time that all the uploads went through it.
type uploadFigures struct {
	contender
	seconds, cpus []float64
	memory        float64 // the most in any of them
	// shaped says that the uploads go through a flow, and are not just passed on.
	shaped bool
}

func uploadLarge(ctx context.Context, l *lab, s scenario) error {
	size := sized(l.options, 200*pieceSize, 2*pieceSize)
	uploads, err := l.planUploads(uploadsAtOnce, size)
	if err != nil {
		return err
	}
	entries := make([]uploadFigures, len(s.contenders))
	for i, c := range s.contenders {
		entries[i].contender = c
	}
	for lap, next := range inTurns(l.repeats, entries) {
		if judgedBySpeed := next.name == "ack" || next.name == "bodies-ack"; next.shaped && !judgedBySpeed && lap > 0 {
			continue // it is judged only by its memory, and the disk makes it slow
		}
		if err := next.measure(ctx, l, uploads); err != nil {
			return fmt.Errorf("%s: %w", next.name, err)
		}
		log.Printf("  %d/%d %-10s %6.2f s, %5.2f s of CPU", lap+1, l.repeats, next.name, next.seconds[lap], next.cpus[lap])
	}
	publishUploads(l, entries, float64(size))
	return nil
}

// measure sends all the uploads at once through a fresh process, and records the figures.
func (h *uploadFigures) measure(ctx context.Context, l *lab, uploads []upload) error {
	c, err := startChecker(len(uploads))
	if err != nil {
		return err
	}
	defer c.close()
	e, err := h.start(ctx, l, c.address)
	if err != nil {
		return err
	}
	defer e.close()

	before, beforeErr := e.cpu()
	took, err := transfer(ctx, uploads, e.address, c)
	after, afterErr := e.cpu()
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return err
	}
	h.seconds = append(h.seconds, took.Seconds())
	h.cpus = append(h.cpus, (after - before).Seconds())

	h.shaped = e.settle != nil
	if h.shaped {
		counts, err := e.settle(ctx)
		if err != nil {
			return err
		}
		if counts.Delivered != uint64(len(uploads)) {
			return fmt.Errorf("%d uploads arrived, but the control API says %+v", len(uploads), counts)
		}
	}
	if repeats := len(c.digests); repeats > 0 {
		return fmt.Errorf("%d more uploads arrived than were sent", repeats)
	}
	if e.server == nil {
		return nil
	}
	memory, err := e.server.peakMemory()
	h.memory = max(h.memory, memory)
	return err
}

// transfer returns the time until every upload has been answered, and has arrived.
func transfer(ctx context.Context, uploads []upload, address string, c *checker) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*awaitTimeout)
	defer cancel()
	began := time.Now()
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return c.expect(ctx, uploads) })
	for _, u := range uploads {
		all.Go(func() error { return u.send(ctx, address) })
	}
	err := all.Wait()
	return time.Since(began), err
}

func publishUploads(l *lab, entries []uploadFigures, size float64) {
	load := fmt.Sprintf("%d uploads of %s", uploadsAtOnce, megabytes(size))
	baseline := slices.IndexFunc(entries, func(h uploadFigures) bool { return h.baseline })
	embedded := slices.IndexFunc(entries, func(h uploadFigures) bool { return h.name == "ack" })
	rows := [][]string{{"Contender", "MB a second", "Slowest to fastest", "Ratio", "CPU seconds", "Core in use", "Peak memory"}}
	for _, h := range entries {
		speed := func(seconds float64) string { return whole(uploadsAtOnce * size / 1e6 / seconds) }
		var spread, ratio, cpu, busy, memory string
		seconds := median(h.seconds)
		if len(h.seconds) > 1 {
			spread = speed(slices.Max(h.seconds)) + " to " + speed(slices.Min(h.seconds))
		}
		if baseline >= 0 {
			times := median(entries[baseline].seconds) / seconds
			ratio = fmt.Sprintf("%.2f×", times)
			if h.name == "pass" {
				l.report.atLeast(fmt.Sprintf("%s, %s: speed against nginx", h.label, load), "%.3f×", 0.8, times)
			}
		}
		if h.name == "bodies-ack" && embedded >= 0 {
			what := fmt.Sprintf("%s, %s: speed against a shelf in a folder", h.label, load)
			l.report.atLeast(what, "%.3f×", bodiesTarget, median(entries[embedded].seconds)/seconds)
		}
		if h.memory > 0 {
			cpu = fmt.Sprintf("%.2f", median(h.cpus))
			busy = fmt.Sprintf("%.0f%%", 100*median(h.cpus)/seconds)
			memory = megabytes(h.memory)
		}
		if slices.Contains(h.needs, deviceflow) {
			l.report.atMost(fmt.Sprintf("%s, %s: memory", h.label, load), "%.0f MB", 300, h.memory/1e6)
		}
		rows = append(rows, []string{h.label, speed(seconds), spread, ratio, cpu, busy, memory})
	}

	l.report.heading("Large uploads")
	l.report.paragraph("%s start at once, and the clock stops when all are answered and have arrived with the length and CRC-32C "+
		"that they left with. Figures are medians of %d runs, taken in turns, each with a fresh process. `hold` and `ack` have "+
		"`batches: [%d]`, so that they keep all the bodies before they send any. `hold`, and Redis without `bodies`, run once. "+
		"CPU and memory (VmHWM, the worst run's) are the "+
		"proxy's own, without Redis or the page cache. nginx has request buffering off.", load, l.repeats, uploadsAtOnce)
	l.report.table(rows)
}
