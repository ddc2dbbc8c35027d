package dispatcher_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
)

func TestATimelineHasThePastAndThePlan(t *testing.T) {
	withRig(t, `{max_rate: 1, round: {messages: 5}, strategy: {points: [{at: 1s, send: 3}, {at: 6s, send: 2, discard: 1}]}}`, func(r *rig) {
		r.answers(func(*dispatcher.Job) dispatcher.Outcome {
			return dispatcher.Outcome{Fate: dispatcher.Delivered, Status: 200, Latency: 20 * time.Millisecond}
		})
		show := func() (string, dispatcher.Timeline) {
			timeline, seconds := must(r.Timeline(r.Context())), []string{}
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
		if got, timeline := show(); got != "0 0 0" || len(timeline.Rounds) != 1 || timeline.Rounds[0].Delivered != 4 || timeline.Rounds[0].Dropped != 1 {
			t.Errorf("later, got %s in %+v", got, timeline)
		}
	})
}
