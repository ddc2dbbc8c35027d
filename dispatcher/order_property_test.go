package dispatcher_test

import (
	"fmt"
	"log/slog"
	"maps"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/embedded"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/shelf/redis"
)

// An orderedHarness is a harness whose messages have senders. It checks every job against what the upstream
// has been given before.
type orderedHarness struct {
	harness
	order    dispatcher.Order
	senders  []string        // of each message, by number
	finished map[uint64]bool // as far as the present core knows
	storing  map[uint64]bool // finished, as of the commit under way
	durable  map[uint64]bool // finished, as of the last stored commit
	delays   bool            // some strategy has had delays, which may reorder a connection's messages
}

func (h *orderedHarness) configure(t *rapid.T) {
	h.config = rapid.SampledFrom(configs).Draw(t, "config")
	h.config.Order = h.order
	h.delays = h.delays || h.config.Strategy.Delays()
}

// arrive appends a page of messages from three devices, and from two connections that name none.
func (h *orderedHarness) arrive(t *rapid.T) {
	var d shelf.Draft
	for _, who := range rapid.SliceOfN(rapid.IntRange(1, 5), 1, 9).Draw(t, "senders") {
		m := shelf.Message{Origin: shelf.Origin{Replica: 1}, Connection: uint64(who), Body: []byte("x"), Size: 1}
		name := fmt.Sprint("connection ", who)
		if who <= 3 {
			name = fmt.Sprint("device ", who)
			m.Device, m.Connection = []byte(name), uint64(len(h.senders)+10)
		}
		if h.order == dispatcher.ByFlow {
			name = "device"
		}
		h.senders = append(h.senders, name)
		d.Data = m.Encode(d.Data)
		d.Count++
		d.Weight++
	}
	expect.Must(h.shelf.Append(h.ctx, &shelf.Batch{Drafts: []shelf.Draft{d}}))
	h.core.Appended()
}

func (h *orderedHarness) step(t *rapid.T) {
	before := len(h.inFlight)
	h.harness.step(t)
	for i := before; i < len(h.inFlight); i++ {
		number := h.inFlight[i].Message.Number
		sender := h.senders[number]
		for _, other := range h.inFlight[:i] {
			if h.senders[other.Message.Number] == sender {
				t.Fatalf("messages %d and %d of %s are in flight together", other.Message.Number, number, sender)
			}
		}
		if h.delays && sender[0] == 'c' {
			continue
		}
		for earlier := range number {
			if h.senders[earlier] == sender && !h.finished[earlier] {
				t.Fatalf("message %d of %s has overtaken message %d", number, sender, earlier)
			}
		}
	}
}

func (h *orderedHarness) advanceCommit() {
	if h.commit == nil {
		h.storing = maps.Clone(h.finished)
	}
	h.harness.advanceCommit()
	if h.commit != nil && h.stored {
		h.durable = h.storing
	}
}

// takeOver gives the flow to a new core on another handle of the store, with no warning to the old one.
func (h *orderedHarness) takeOver(s shelf.Shelf) {
	h.shelf, h.finished = s, maps.Clone(h.durable)
	h.crash()
}

func TestASendersOrderSurvivesWhateverHappens(t *testing.T) {
	t.Parallel()
	quiet := slog.New(slog.DiscardHandler)
	// Each of these returns a function that opens the store as the next process would.
	stores := map[string]func(*testing.T) func() shelf.Store{
		"memory": func(*testing.T) func() shelf.Store {
			store := memory.New()
			return func() shelf.Store { return store }
		},
		"folder": func(t *testing.T) func() shelf.Store {
			dir := t.TempDir()
			store := expect.Must(embedded.OpenScratch(dir, quiet))
			t.Cleanup(func() { _ = store.Close() })
			return func() shelf.Store {
				expect.Must(0, store.Close())
				store = expect.Must(embedded.OpenScratch(dir, quiet))
				return store
			}
		},
		"redis": func(t *testing.T) func() shelf.Store {
			options := expect.Must(redis.ParseURL(redisrig.Start(t, "appendonly no").URL() + "?accept_loss=true"))
			var replicas [2]shelf.Store
			for i := range replicas {
				replicas[i] = expect.Must(redis.Open(t.Context(), options, quiet))
			}
			t.Cleanup(func() { _, _ = replicas[0].Close(), replicas[1].Close() })
			return func() shelf.Store {
				replicas[0], replicas[1] = replicas[1], replicas[0]
				return replicas[0]
			}
		},
	}
	for name, start := range stores {
		t.Run(name, func(t *testing.T) {
			if name != "memory" {
				program.Slow(t)
			}
			next, flows := start(t), 0
			rapid.Check(t, func(t *rapid.T) {
				flows++
				checkOrder(t, func() shelf.Shelf { return expect.Must(next().Shelf(t.Context(), fmt.Sprint("flow", flows))) })
			})
		})
	}
}

func checkOrder(t *rapid.T, reopen func() shelf.Shelf) {
	h := &orderedHarness{durable: map[uint64]bool{}}
	h.ctx, h.now, h.accounted = t.Context(), time.Now(), map[uint64]bool{}
	// The store stamps arrivals with the real time, so this clock may be behind them, as one that has been set back is.
	h.now = h.now.Add(-time.Duration(rapid.IntRange(0, 6).Draw(t, "seconds behind")) * time.Second)
	h.observe = func(r *dispatcher.Result) {
		h.finished[r.Number] = h.finished[r.Number] || r.Fate != dispatcher.Retry
	}
	h.order = rapid.SampledFrom([]dispatcher.Order{dispatcher.BySender, dispatcher.BySender, dispatcher.ByFlow}).Draw(t, "order")
	h.configure(t)
	h.takeOver(reopen())

	fates := rapid.SampledFrom([]dispatcher.Fate{dispatcher.Delivered, dispatcher.Retry, dispatcher.Delivered, dispatcher.Failed})
	answer := func(t *rapid.T) {
		for n := rapid.IntRange(0, len(h.inFlight)).Draw(t, "answers"); n > 0; n-- {
			h.answer(rapid.IntRange(0, len(h.inFlight)-1).Draw(t, "job"), fates.Draw(t, "fate"))
		}
		h.step(t)
	}
	commands := []func(){
		func() { h.takeOver(reopen()) },
		func() { h.configure(t); h.core.Configure(h.config, h.now) },
		func() { expect.Must(0, h.core.CloseRound(h.ctx, h.now)) },
		func() { expect.Must(0, h.core.Flush(h.ctx, h.now)) },
		func() { h.core.Pause(h.now); h.step(t); h.core.Resume(h.now) },
		h.resend,
	}
	actions := map[string]func(*rapid.T){
		"arrive":       func(t *rapid.T) { h.arrive(t); h.step(t) },
		"answer":       answer,
		"answer again": answer,
		"wait": func(t *rapid.T) {
			h.now = h.now.Add(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * time.Millisecond)
			h.step(t)
		},
		"commit": func(t *rapid.T) {
			for range rapid.IntRange(1, 4).Draw(t, "steps") {
				h.advanceCommit()
			}
		},
		"command": func(t *rapid.T) { commands[rapid.IntRange(0, len(commands)-1).Draw(t, "command")]() },
	}
	for range 3 {
		t.Repeat(actions)
		h.wantBalance(t)
	}
	h.drain(t, h.step)
}
