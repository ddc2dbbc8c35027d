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
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/embedded"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/shelf/redis"
)

// An orderedWorld is a world whose messages have senders. It checks every job against what the upstream
// has been given before.
type orderedWorld struct {
	world
	order    dispatcher.Order
	senders  []string        // of each message, by number
	finished map[uint64]bool // as far as the present core knows
	storing  map[uint64]bool // finished, as of the commit under way
	durable  map[uint64]bool // finished, as of the last stored commit
	delays   bool            // some strategy has had delays, which may reorder a connection's messages
}

func (w *orderedWorld) configure(t *rapid.T) {
	w.config = rapid.SampledFrom(configs).Draw(t, "config")
	w.config.Order = w.order
	w.delays = w.delays || w.config.Strategy.Delays()
}

// arrive appends a page of messages from three devices, and from two connections that name none.
func (w *orderedWorld) arrive(t *rapid.T) {
	var d shelf.Draft
	for _, who := range rapid.SliceOfN(rapid.IntRange(1, 5), 1, 9).Draw(t, "senders") {
		m := shelf.Message{Origin: shelf.Origin{Replica: 1}, Connection: uint64(who), Body: []byte("x"), Size: 1}
		name := fmt.Sprint("connection ", who)
		if who <= 3 {
			name = fmt.Sprint("device ", who)
			m.Device, m.Connection = []byte(name), uint64(len(w.senders)+10)
		}
		if w.order == dispatcher.ByFlow {
			name = "device"
		}
		w.senders = append(w.senders, name)
		d.Data, d.Count, d.Weight = m.Encode(d.Data), d.Count+1, d.Weight+1
	}
	expect.Must(w.shelf.Append(w.ctx, &shelf.Batch{Drafts: []shelf.Draft{d}}))
	w.core.Appended()
}

func (w *orderedWorld) step(t *rapid.T) {
	before := len(w.inFlight)
	w.world.step(t)
	for i := before; i < len(w.inFlight); i++ {
		number := w.inFlight[i].Message.Number
		sender := w.senders[number]
		for _, other := range w.inFlight[:i] {
			if w.senders[other.Message.Number] == sender {
				t.Fatalf("messages %d and %d of %s are in flight together", other.Message.Number, number, sender)
			}
		}
		if w.delays && sender[0] == 'c' {
			continue
		}
		for earlier := range number {
			if w.senders[earlier] == sender && !w.finished[earlier] {
				t.Fatalf("message %d of %s has overtaken message %d", number, sender, earlier)
			}
		}
	}
}

func (w *orderedWorld) advanceCommit() {
	if w.commit == nil {
		w.storing = maps.Clone(w.finished)
	}
	w.world.advanceCommit()
	if w.commit != nil && w.stored {
		w.durable = w.storing
	}
}

// takeOver gives the flow to a new core on another handle of the store, with no warning to the old one.
func (w *orderedWorld) takeOver(s shelf.Shelf) {
	w.shelf, w.finished = s, maps.Clone(w.durable)
	w.crash()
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
			next, flows := start(t), 0
			rapid.Check(t, func(t *rapid.T) {
				flows++
				checkOrder(t, func() shelf.Shelf { return expect.Must(next().Shelf(t.Context(), fmt.Sprint("flow", flows))) })
			})
		})
	}
}

func checkOrder(t *rapid.T, reopen func() shelf.Shelf) {
	w := &orderedWorld{durable: map[uint64]bool{}}
	w.ctx, w.now, w.accounted = t.Context(), time.Now(), map[uint64]bool{}
	w.observe = func(r *dispatcher.Result) {
		w.finished[r.Number] = w.finished[r.Number] || r.Fate != dispatcher.Retry
	}
	w.order = rapid.SampledFrom([]dispatcher.Order{dispatcher.BySender, dispatcher.BySender, dispatcher.ByFlow}).Draw(t, "order")
	w.configure(t)
	w.takeOver(reopen())

	fates := rapid.SampledFrom([]dispatcher.Fate{dispatcher.Delivered, dispatcher.Retry, dispatcher.Delivered, dispatcher.Failed})
	answer := func(t *rapid.T) {
		for n := rapid.IntRange(0, len(w.inFlight)).Draw(t, "answers"); n > 0; n-- {
			w.answer(rapid.IntRange(0, len(w.inFlight)-1).Draw(t, "job"), fates.Draw(t, "fate"))
		}
		w.step(t)
	}
	commands := []func(){
		func() { w.takeOver(reopen()) },
		func() { w.configure(t); w.core.Configure(w.config, w.now) },
		func() { expect.Must(0, w.core.Close(w.ctx, w.now)) },
		func() { expect.Must(0, w.core.Flush(w.ctx, w.now)) },
		func() { w.core.Pause(w.now); w.step(t); w.core.Resume(w.now) },
		w.resend,
	}
	actions := map[string]func(*rapid.T){
		"arrive":       func(t *rapid.T) { w.arrive(t); w.step(t) },
		"answer":       answer,
		"answer again": answer,
		"wait": func(t *rapid.T) {
			w.now = w.now.Add(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * time.Millisecond)
			w.step(t)
		},
		"commit": func(t *rapid.T) {
			for range rapid.IntRange(1, 4).Draw(t, "steps") {
				w.advanceCommit()
			}
		},
		"command": func(t *rapid.T) { commands[rapid.IntRange(0, len(commands)-1).Draw(t, "command")]() },
	}
	for range 3 {
		t.Repeat(actions)
		w.wantBalance(t)
	}
	w.drain(t, w.step)
}
