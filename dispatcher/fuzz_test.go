package dispatcher_test

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/strategy"
)

// shelfWithState is a shelf whose last commit has another state.
type shelfWithState struct {
	shelf.Shelf
	state []byte
}

func (s shelfWithState) State(context.Context) ([]byte, uint64, error) { return s.state, 1, nil }

// A stored state is either refused, or opens, and is then stored in a form that a further restart keeps as it is.
func FuzzState(f *testing.F) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for i, config := range configs {
		h := &harness{ctx: f.Context(), config: config, now: now, accounted: map[uint64]bool{}}
		h.shelf = expect.Must(memory.NewWithClock(func() time.Time { return now }).Shelf(h.ctx, "flow"))
		h.crash()
		h.arrive(9)
		jobs, _, err := h.core.Step(h.ctx, now.Add(3*time.Second), nil)
		h.inFlight = expect.Must(jobs, err)
		if len(jobs) > 1 {
			h.answer(1, dispatcher.Retry)
		}
		f.Add(expect.Must(h.core.Changes()).State, uint8(i))
	}
	for _, damaged := range []string{
		`{"live":[]}`, `{"rules":[null]}`, `{"rounds":[null]}`, `{"rules":[{"since":1,"strategy":{"rate":1}}]}`,
	} {
		f.Add([]byte(damaged), uint8(0))
	}
	f.Fuzz(func(t *testing.T, state []byte, which uint8) {
		if gjson.GetBytes(bytes.ToLower(state), "backlog.end").Uint() > 1e4 {
			return // cutting so many into rounds is rightly slow
		}
		reopen := func(state []byte) ([]byte, error) {
			s := shelfWithState{expect.Must(memory.New().Shelf(t.Context(), "flow")), state}
			options := dispatcher.Options{
				Flow: "flow", Source: s, Log: slog.New(slog.DiscardHandler),
				Fill: func(*strategy.File) error { return fs.ErrNotExist },
			}
			core, err := dispatcher.NewCore(t.Context(), options, configs[int(which)%len(configs)], now)
			if err != nil {
				return nil, err
			}
			expect.Must(core.Status(t.Context(), now))
			return expect.Must(core.Changes()).State, nil
		}
		first, err := reopen(state)
		if err != nil {
			return
		}
		if second, err := reopen(first); err != nil || !bytes.Equal(first, second) {
			t.Fatalf("a restart turns\n%s into\n%s (error: %v)", first, second, err)
		}
	})
}
