package dispatcher_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf/memory"
)

func TestATimelineHasThePastAndThePlan(t *testing.T) {
	withRig(t, `{max_rate: 1, round: {messages: 5}, strategy: {points: [{at: 1s, send: 3}, {at: 6s, send: 2, discard: 1}]}}`, func(r *rig) {
		r.answers(func(*dispatcher.Job) dispatcher.Outcome {
			return dispatcher.Outcome{Fate: dispatcher.Delivered, Status: 200, Latency: 20 * time.Millisecond}
		})
		show := func() (string, dispatcher.Timeline) {
			timeline, seconds := expect.Must(r.Timeline(r.Context())), []string{}
			for _, s := range timeline.Seconds {
				seconds = append(seconds, fmt.Sprint(s.Planned, s.Released, s.Shelved))
			}
			return strings.Join(seconds, "|"), timeline
		}
		r.until(0.25)
		r.add(5)
		r.until(2.5)
		// Each second has planned, released and shelved.
		if got, timeline := show(); got != "0 0 5|3 1 4|0 1 3|0 0 0|0 0 0|0 0 0|2 0 0" || !timeline.Rounds[0].Ended.IsZero() ||
			timeline.Seconds[2].Lateness.Max < 990 || timeline.Seconds[2].Latency.Mean != 20 {
			t.Errorf("got %s in %+v", got, timeline)
		}
		r.until(1000)
		got, timeline := show()
		if got != "0 0 0" || len(timeline.Rounds) != 1 || timeline.Rounds[0].Delivered != 4 || timeline.Rounds[0].Dropped != 1 {
			t.Errorf("later, got %s in %+v", got, timeline)
		}
	})
}

func TestATimelineAgreesWithTheCounts(t *testing.T) {
	fates := rapid.SampledFrom([]dispatcher.Fate{dispatcher.Delivered, dispatcher.Retry, dispatcher.Failed})
	rapid.Check(t, func(t *rapid.T) {
		h := &harness{ctx: t.Context(), config: rapid.SampledFrom(configs).Draw(t, "config"), now: time.Now(), accounted: map[uint64]bool{}}
		h.shelf = expect.Must(memory.New().Shelf(h.ctx, "flow"))
		h.crash()
		commands := []func(){
			func() {}, func() {},
			func() { h.core.Pause(h.now) },
			func() { h.core.Resume(h.now) },
			func() { expect.Must(0, h.core.Flush(h.ctx, h.now)) },
			h.resend,
		}
		// The shelf stamps arrivals by the real clock, so all of them come first.
		h.arrive(rapid.IntRange(1, 30).Draw(t, "messages"))
		h.now = time.Now()
		depths := map[int64]uint64{}
		for range 20 {
			rapid.SampledFrom(commands).Draw(t, "command")()
			h.step(t)
			for len(h.inFlight) > 1 {
				h.answer(0, fates.Draw(t, "fate"))
			}
			for range 3 {
				h.advanceCommit()
			}
			depths[h.now.Unix()] = h.status().Shelved + h.status().InFlight
			h.now = h.now.Add(time.Second)
		}

		var released, delivered, dropped uint64
		for _, s := range expect.Must(h.core.Timeline(h.ctx, h.now)).Seconds {
			released += uint64(s.Released)
			delivered += uint64(s.Delivered)
			dropped += uint64(s.Dropped)
			if want, seen := depths[s.At]; seen && s.Shelved != want {
				t.Fatalf("the shelf held %d, and the timeline has %+v", want, s)
			}
		}
		if s := h.status(); released != s.Released || delivered != s.Delivered || dropped != s.Dropped {
			t.Fatalf("%d were released, %d delivered and %d dropped, but the counts are %+v", released, delivered, dropped, s)
		}
	})
}
