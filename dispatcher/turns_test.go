package dispatcher_test

import (
	"slices"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
)

func TestArrivalsThatCutNothingAreListedTogether(t *testing.T) {
	withRig(t, `{round: {messages: 300}, strategy: {points: [{at: 0s, send: 100%}]}}`, func(r *rig) {
		for i := range 300 {
			r.until(float64(i+1) * 0.01)
			r.add(1)
		}
		r.wantSent("300@3s")
		if n := r.shelf.listings.Load(); n > 12 {
			t.Errorf("300 arrivals in three seconds took %d listings", n)
		}
	})
}

func TestUnlistedArrivalsStillCloseThingsOnTime(t *testing.T) {
	for config, want := range map[string]string{
		`{round: {idle: 50ms}, strategy: {points: [{at: 0s, send: 100%}]}}`:    "7@120ms",
		`{round: {timeout: 25ms}, strategy: {points: [{at: 0s, send: 100%}]}}`: "3@35ms 3@65ms 1@95ms",
		`strategy: {batches: [4, 2], max_wait: 100ms}`:                         "4@40ms 2@60ms 1@170ms",
		`{round: {messages: 3}, strategy: {batches: [5]}}`:                     "3@30ms 3@60ms",
	} {
		withRig(t, config, func(r *rig) {
			for i := range 7 {
				r.until(float64(i+1) * 0.01)
				r.add(1)
			}
			r.until(5)
			r.wantSent(want)
		})
	}
}

func TestUnlistedArrivalsAreNotJudgedByLaterSettings(t *testing.T) {
	withRig(t, `{round: {messages: 9}, strategy: {points: [{at: 1s, send: 100%}]}}`, func(r *rig) {
		for range 3 {
			r.add(1)
		}
		r.until(0.5)
		r.Configure(configure(`{round: {messages: 3}, strategy: {points: [{at: 1s, send: 100%}]}}`))
		r.until(5)
		r.wantSent("3@1.5s")
	})
}

func TestTheTimelineShowsUnlistedArrivals(t *testing.T) {
	withRig(t, `{round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}`, func(r *rig) {
		for range 5 {
			r.add(1)
		}
		if seconds := expect.Must(r.Timeline(r.Context())).Seconds; len(seconds) != 1 || seconds[0].Received != 5 {
			t.Errorf("the seconds are %+v", seconds)
		}
	})
}

func TestUnreportedDeliveriesHoldNothingUp(t *testing.T) {
	for _, limit := range []string{"slots: 1", "repeats: 2", "order: flow"} {
		withRig(t, `{`+limit+`, strategy: {batches: [1]}}`, func(r *rig) {
			r.scheduler.AddBusyFlows(5000) // Commits, which would report the outcomes too, are now rare.
			for i := range 4 {
				r.until(float64(i+1) * 0.1)
				r.add(1)
			}
			r.until(0.5)
			r.wantSent("1@100ms 1@200ms 1@300ms 1@400ms")
		})
	}
}

func TestABacklogIsReadWhileItIsDelivered(t *testing.T) {
	const messages, readTime, latency = 400, 10 * time.Millisecond, 10 * time.Millisecond
	// A read in the background brings 20 messages, which is as many as can be in flight.
	withRig(t, `{slots: 20, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}`, func(r *rig) {
		r.answers(func(*dispatcher.Job) dispatcher.Outcome {
			return dispatcher.Outcome{Fate: dispatcher.Delivered, Latency: latency}
		})
		r.addLike(messages, shelf.Message{Body: make([]byte, 105_000), Size: 105_000})
		r.shelf.readTime.Store(int64(readTime))
		expect.Must(0, r.CloseRound(r.Context()))
		r.until(5)
		r.wantCounts(dispatcher.Counts{Received: messages, Delivered: messages})
		sent := r.attempts()
		for i, a := range sent {
			if a.number != uint64(i) {
				t.Fatalf("attempt %d was for message %d", i, a.number)
			}
		}
		// By the second half the flow counts as draining. Its deliveries alone take one latency for each 20 messages.
		if took, want := sent[messages-1].at-sent[messages/2-1].at, messages/2/20*latency; took > want+readTime {
			t.Errorf("the second half of the backlog took %v, want about %v", took, want)
		}
	})
}

// A restart finds gaps in the log, where later messages were delivered before earlier ones.
func TestABacklogWithGapsIsDeliveredOnce(t *testing.T) {
	const messages = 300
	const config = `{round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}`
	// Each read of four messages then has a gap in its middle.
	wentThrough := func(number uint64) bool { return number%5 == 2 }
	withRig(t, config, func(r *rig) {
		r.answers(func(job *dispatcher.Job) dispatcher.Outcome {
			if wentThrough(job.Message.Number) {
				return dispatcher.Outcome{Fate: dispatcher.Delivered}
			}
			return dispatcher.Outcome{Fate: dispatcher.Delivered, Latency: 2 * time.Hour} // This outlasts the dispatcher.
		})
		r.addLike(messages, shelf.Message{Body: make([]byte, 64<<10), Size: 64 << 10})
		expect.Must(0, r.CloseRound(r.Context()))
		r.until(1)
		expect.Must(0, r.stop())

		r.answers(func(*dispatcher.Job) dispatcher.Outcome { return dispatcher.Outcome{Fate: dispatcher.Delivered} })
		r.start(config)
		r.until(3 * time.Hour.Seconds())
		var got, want []uint64
		for _, a := range r.attempts()[messages:] {
			got = append(got, a.number)
		}
		for number := range uint64(messages) {
			if !wentThrough(number) {
				want = append(want, number)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("after the restart, the attempts were for %v", got)
		}
		r.wantCounts(dispatcher.Counts{Received: messages, Delivered: messages})
	})
}

// A shared store can count a message in its tail before it lists that message's page.
func TestACloseWaitsForNoLaterArrival(t *testing.T) {
	withRig(t, `{round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}`, func(r *rig) {
		r.add(2)
		r.shelf.tailLead.Store(1)
		expect.Must(0, r.CloseRound(r.Context()))
		r.shelf.tailLead.Store(0)
		r.until(0.1)
		r.add(1)
		r.until(5)
		r.wantSent("3@100ms")
	})
}
