package dispatcher_test

import (
	"context"
	"flag"
	"log/slog"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
)

// The property meets the same cases on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

var configs = []dispatcher.Config{
	configure(`{slots: 3, repeats: 5, strategy: {batches: [1]}}`),
	configure(`{slots: 9, max_attempts: 2, strategy: {batches: [2, 5], max_wait: 2s}}`),
	configure(`{max_rate: 5, round: {messages: 7, idle: 3s}, strategy: {curves: [{f: "t", domain: [0, 1], over: 9s}]}}`),
	configure(`{round: {timeout: 2s}, strategy: {points: [{at: 1s, send: 2}, {at: 4s, send: 1}], leftover: next}}`),
	configure(`{round: {messages: 4}, strategy: {points: [{at: 1s, send: 100%, discard: 1}], dropout: 0.2}}`),
	configure(`{slots: 4, strategy: {rate: "2 + sin(t)", dropout: 0.1}}`),
	configure(`{strategy: {rate: 3, spacing: poisson, delay: {exponential: {mean: 1s}}}}`),
	configure(`{slots: 2, max_rate: 9, round: {messages: 5},
		strategy: {points: [{at: 0s, send: 100%}], delay: {lognormal: {median: 1s, sigma: 3}}}}`),
}

// A harness drives a core by hand, so that anything can happen between any two steps.
type harness struct {
	ctx    context.Context
	shelf  shelf.Shelf
	core   *dispatcher.Core
	fence  shelf.Fence
	config dispatcher.Config
	now    time.Time

	inFlight []*dispatcher.Job
	// commit is the commit under way, if any, and stored says that it has reached the store.
	commit *shelf.Commit
	stored bool
	// accounted has the messages that any core has delivered or dropped, and sinceCrash those of the present core.
	accounted  map[uint64]bool
	sinceCrash map[uint64]bool
	observe    func(*dispatcher.Result) // may be nil
}

// crash replaces the core by a new one, which knows only what has been committed.
func (h *harness) crash() {
	h.inFlight, h.commit, h.sinceCrash = nil, nil, map[uint64]bool{}
	h.fence = expect.Must(h.shelf.Acquire(h.ctx, 1, nil))
	options := dispatcher.Options{Flow: "flow", Source: h.shelf, Log: slog.New(slog.DiscardHandler), Observe: func(r *dispatcher.Result) {
		if h.sinceCrash[r.Number] {
			panic("a message was settled twice with no crash between")
		}
		h.sinceCrash[r.Number] = r.Fate == dispatcher.Delivered || r.Fate == dispatcher.Dropped
		h.accounted[r.Number] = h.accounted[r.Number] || h.sinceCrash[r.Number]
		if h.observe != nil {
			h.observe(r)
		}
	}}
	h.core = expect.Must(dispatcher.NewCore(h.ctx, options, h.config, h.now))
}

func (h *harness) arrive(n int) {
	d := shelf.Draft{Count: n, Weight: int64(n)}
	for range n {
		d.Data = (&shelf.Message{Body: []byte("x"), Size: 1}).Encode(d.Data)
	}
	expect.Must(h.shelf.Append(h.ctx, &shelf.Batch{Drafts: []shelf.Draft{d}}))
	h.core.Appended()
}

func (h *harness) step(t *rapid.T) {
	var err error
	if h.inFlight, _, err = h.core.Step(h.ctx, h.now, h.inFlight); err != nil {
		t.Fatal(err)
	}
}

func (h *harness) answer(i int, fate dispatcher.Fate) {
	h.core.Report(h.inFlight[i], dispatcher.Outcome{Fate: fate}, h.now)
	h.inFlight = slices.Delete(h.inFlight, i, i+1)
}

// advanceCommit takes the next of a commit's three steps.
func (h *harness) advanceCommit() {
	switch {
	case h.commit == nil:
		h.commit, h.stored = expect.Must(h.core.Changes()), false
		h.commit.Fence = h.fence
	case !h.stored:
		expect.Must(0, h.shelf.Commit(h.ctx, h.commit))
		h.stored = true
	default:
		h.core.Committed(h.commit)
		h.commit = nil
	}
}

func (h *harness) resend() {
	_, _, err := h.core.Resend(h.ctx, dispatcher.AllFailed, h.now)
	expect.Must(0, err)
}

func (h *harness) purge() {
	_, _, err := h.core.Purge(h.ctx, dispatcher.AllFailed)
	expect.Must(0, err)
}

func (h *harness) status() dispatcher.Status { return expect.Must(h.core.Status(h.ctx, h.now)) }

func (h *harness) wantBalance(t *rapid.T) {
	s := h.status()
	if s.Received != s.Shelved+s.InFlight+s.Delivered+s.Dropped+s.Failed+s.Abandoned || s.Shelved > s.Received ||
		s.Planned > s.Received || s.Delayed+s.Retrying > s.Shelved || s.Queued > s.Shelved {
		t.Fatalf("the counts do not balance: %+v", s)
	}
}

func TestNothingIsLostWhateverHappens(t *testing.T) {
	fates := rapid.SampledFrom([]dispatcher.Fate{dispatcher.Delivered, dispatcher.Retry, dispatcher.Failed})
	rapid.Check(t, func(t *rapid.T) {
		h := &harness{ctx: t.Context(), config: rapid.SampledFrom(configs).Draw(t, "config"), now: time.Now(), accounted: map[uint64]bool{}}
		h.shelf = expect.Must(memory.New().Shelf(h.ctx, "flow"))
		h.crash()
		actions := map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) { h.arrive(rapid.IntRange(1, 9).Draw(t, "messages")); h.step(t) },
			"wait":   func(t *rapid.T) { h.now = h.now.Add(time.Duration(rapid.IntRange(1, 4e9).Draw(t, "ns"))); h.step(t) },
			"answer": func(t *rapid.T) {
				for n := rapid.IntRange(0, len(h.inFlight)).Draw(t, "answers"); n > 0; n-- {
					h.answer(rapid.IntRange(0, len(h.inFlight)-1).Draw(t, "job"), fates.Draw(t, "fate"))
				}
			},
			"commit": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "steps") {
					h.advanceCommit()
				}
			},
			"command": func(t *rapid.T) {
				commands := []func(){
					h.crash,
					func() { h.config = rapid.SampledFrom(configs).Draw(t, "config"); h.core.Configure(h.config, h.now) },
					func() { expect.Must(0, h.core.CloseRound(h.ctx, h.now)) },
					func() { expect.Must(0, h.core.Flush(h.ctx, h.now)) },
					func() { h.core.Pause(h.now) },
					func() { h.core.Resume(h.now) },
					h.resend,
					h.purge,
				}
				commands[rapid.IntRange(0, len(commands)-1).Draw(t, "command")]()
			},
			"": h.wantBalance,
		}
		for range 4 {
			t.Repeat(actions)
		}
		h.drain(t, h.step)
	})
}

// drain lets everything succeed, and checks that all is accounted for and all space is free.
func (h *harness) drain(t *rapid.T, step func(*rapid.T)) {
	h.core.Resume(h.now)
	expect.Must(0, h.core.Flush(h.ctx, h.now))
	for tries := 0; ; tries++ {
		s := h.status()
		if s.Empty() && h.commit == nil && !h.core.Dirty() {
			break
		}
		if tries > 10_000 {
			t.Fatalf("the flow does not drain: %+v", s)
		}
		h.now = h.now.Add(time.Second)
		h.resend()
		step(t)
		for len(h.inFlight) > 0 {
			h.answer(0, dispatcher.Delivered)
		}
		h.advanceCommit()
	}

	s, unaccounted := h.status(), uint64(0)
	for n := range s.Received {
		if !h.accounted[n] {
			unaccounted++
		}
	}
	entries, _, err := h.shelf.Due(h.ctx, shelf.Slot{}, shelf.Never, 1)
	pages := expect.Must(h.shelf.Pages(h.ctx, 0, 1))
	if unaccounted > s.Abandoned || s.ShelvedBytes != 0 || len(entries)+len(pages) > 0 || err != nil {
		t.Fatalf("%d messages were neither delivered nor dropped; left over: %v, %v, %v; status %+v", unaccounted, entries, pages, err, s)
	}
}
