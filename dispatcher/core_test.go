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
	configure(`{slots: 2, max_rate: 9, round: {messages: 5}, strategy: {points: [{at: 0s, send: 100%}], delay: {lognormal: {median: 1s, sigma: 3}}}}`),
}

// A world drives a core by hand, so that anything can happen between any two steps.
type world struct {
	ctx    context.Context
	shelf  shelf.Shelf
	core   *dispatcher.Core
	fence  shelf.Fence
	config dispatcher.Config
	now    time.Time

	inFlight   []*dispatcher.Job
	commit     *shelf.Commit // under way
	stored     bool          // it has reached the store
	accounted  map[uint64]bool
	sinceCrash map[uint64]bool          // delivered or dropped by this core
	observe    func(*dispatcher.Result) // may be nil
}

func (w *world) crash() {
	w.inFlight, w.commit, w.sinceCrash = nil, nil, map[uint64]bool{}
	w.fence = expect.Must(w.shelf.Acquire(w.ctx, 1, nil))
	options := dispatcher.Options{Flow: "flow", Source: w.shelf, Log: slog.New(slog.DiscardHandler), Observe: func(r *dispatcher.Result) {
		if w.sinceCrash[r.Number] {
			panic("a message was settled twice with no crash between")
		}
		w.sinceCrash[r.Number] = r.Fate == dispatcher.Delivered || r.Fate == dispatcher.Dropped
		w.accounted[r.Number] = w.accounted[r.Number] || w.sinceCrash[r.Number]
		if w.observe != nil {
			w.observe(r)
		}
	}}
	w.core = expect.Must(dispatcher.NewCore(w.ctx, options, w.config, w.now))
}

func (w *world) arrive(n int) {
	d := shelf.Draft{Count: n, Weight: int64(n)}
	for range n {
		d.Data = (&shelf.Message{Body: []byte("x"), Size: 1}).Encode(d.Data)
	}
	expect.Must(w.shelf.Append(w.ctx, &shelf.Batch{Drafts: []shelf.Draft{d}}))
	w.core.Appended()
}

func (w *world) step(t *rapid.T) {
	var err error
	if w.inFlight, _, err = w.core.Step(w.ctx, w.now, w.inFlight); err != nil {
		t.Fatal(err)
	}
}

func (w *world) answer(i int, fate dispatcher.Fate) {
	w.core.Report(w.inFlight[i], dispatcher.Outcome{Fate: fate}, w.now)
	w.inFlight = slices.Delete(w.inFlight, i, i+1)
}

// advanceCommit takes the next of a commit's three steps.
func (w *world) advanceCommit() {
	switch {
	case w.commit == nil:
		w.commit, w.stored = expect.Must(w.core.Changes()), false
		w.commit.Fence = w.fence
	case !w.stored:
		w.stored = expect.Must(true, w.shelf.Commit(w.ctx, w.commit))
	default:
		w.core.Committed(w.commit)
		w.commit = nil
	}
}

func (w *world) resend() {
	_, _, err := w.core.Resend(w.ctx, dispatcher.AllFailed, w.now)
	expect.Must(0, err)
}

func (w *world) purge() {
	_, _, err := w.core.Purge(w.ctx, dispatcher.AllFailed)
	expect.Must(0, err)
}

func (w *world) status() dispatcher.Status { return expect.Must(w.core.Status(w.ctx, w.now)) }

func (w *world) wantBalance(t *rapid.T) {
	s := w.status()
	if s.Received != s.Shelved+s.InFlight+s.Delivered+s.Dropped+s.Failed+s.Abandoned || s.Shelved > s.Received ||
		s.Planned > s.Received || s.Delayed+s.Retrying > s.Shelved || s.Queued > s.Shelved {
		t.Fatalf("the counts do not balance: %+v", s)
	}
}

func TestNothingIsLostWhateverHappens(t *testing.T) {
	fates := rapid.SampledFrom([]dispatcher.Fate{dispatcher.Delivered, dispatcher.Retry, dispatcher.Failed})
	rapid.Check(t, func(t *rapid.T) {
		w := &world{ctx: t.Context(), config: rapid.SampledFrom(configs).Draw(t, "config"), now: time.Now(), accounted: map[uint64]bool{}}
		w.shelf = expect.Must(memory.New().Shelf(w.ctx, "flow"))
		w.crash()
		actions := map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) { w.arrive(rapid.IntRange(1, 9).Draw(t, "messages")); w.step(t) },
			"wait":   func(t *rapid.T) { w.now = w.now.Add(time.Duration(rapid.IntRange(1, 4e9).Draw(t, "ns"))); w.step(t) },
			"answer": func(t *rapid.T) {
				for n := rapid.IntRange(0, len(w.inFlight)).Draw(t, "answers"); n > 0; n-- {
					w.answer(rapid.IntRange(0, len(w.inFlight)-1).Draw(t, "job"), fates.Draw(t, "fate"))
				}
			},
			"commit": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "steps") {
					w.advanceCommit()
				}
			},
			"command": func(t *rapid.T) {
				commands := []func(){
					w.crash,
					func() { w.config = rapid.SampledFrom(configs).Draw(t, "config"); w.core.Configure(w.config, w.now) },
					func() { expect.Must(0, w.core.Close(w.ctx, w.now)) },
					func() { expect.Must(0, w.core.Flush(w.ctx, w.now)) },
					func() { w.core.Pause(w.now) },
					func() { w.core.Resume(w.now) },
					w.resend,
					w.purge,
				}
				commands[rapid.IntRange(0, len(commands)-1).Draw(t, "command")]()
			},
			"": w.wantBalance,
		}
		for range 4 {
			t.Repeat(actions)
		}
		w.drain(t, w.step)
	})
}

// drain lets everything succeed, and checks that all is accounted for and all space is free.
func (w *world) drain(t *rapid.T, step func(*rapid.T)) {
	w.core.Resume(w.now)
	expect.Must(0, w.core.Flush(w.ctx, w.now))
	for tries := 0; ; tries++ {
		s := w.status()
		if s.Empty() && w.commit == nil && !w.core.Dirty() {
			break
		}
		if tries > 10_000 {
			t.Fatalf("the flow does not drain: %+v", s)
		}
		w.now = w.now.Add(time.Second)
		w.resend()
		for step(t); len(w.inFlight) > 0; {
			w.answer(0, dispatcher.Delivered)
		}
		w.advanceCommit()
	}

	s, unaccounted := w.status(), uint64(0)
	for n := range s.Received {
		if !w.accounted[n] {
			unaccounted++
		}
	}
	entries, _, err := w.shelf.Due(w.ctx, shelf.Slot{}, shelf.Never, 1)
	pages := expect.Must(w.shelf.Pages(w.ctx, 0, 1))
	if unaccounted > s.Abandoned || s.ShelvedBytes != 0 || len(entries)+len(pages) > 0 || err != nil {
		t.Fatalf("%d messages were neither delivered nor dropped; left over: %v, %v, %v; status %+v", unaccounted, entries, pages, err, s)
	}
}
