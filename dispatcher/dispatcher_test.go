package dispatcher_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
)

const flatCurve = `{round: {messages: 4}, strategy: {curves: [{f: "1", over: 8s}]}}`

func TestSchedulesOfRoundsOverlap(t *testing.T) {
	withRig(t, flatCurve, func(r *rig) {
		r.add(5)
		r.until(2.5)
		r.add(3)
		r.until(20)
		r.wantSent("1@1s 1@3s 1@3.5s 1@5s 1@5.5s 1@7s 1@7.5s 1@9.5s")
		if status := r.wantCounts(dispatcher.Counts{Received: 8, Delivered: 8}); status.ShelvedBytes != 0 || status.Round != 3 {
			t.Errorf("status is %+v", status)
		}
		r.wantLogged("round closed", 2)
		r.wantLogged("round ended", 2)
		r.wantLogged("too small", 2)
	})
}

func TestBatchesWaitOnlySoLong(t *testing.T) {
	withRig(t, `strategy: {batches: [3, 2], max_wait: 10s}`, func(r *rig) {
		r.add(6)
		r.until(15)
		r.add(1)
		expect.Must(0, r.CloseRound(r.Context()))
		r.until(60)
		r.wantSent("5@0s 1@10s 1@15s")
	})
}

func TestAStuckRoundIsReportedOnce(t *testing.T) {
	withRig(t, flatCurve, func(r *rig) {
		r.add(3)
		r.until(29)
		r.wantLogged("stuck short", 0)
		r.until(600)
		r.wantLogged("stuck short", 1)
		r.wantSent("")
	})
}

func TestMaxRateHoldsBackAndLosesNothing(t *testing.T) {
	withRig(t, `{max_rate: 2, round: {messages: 4}, strategy: {points: [{at: 1s, send: 100%}]}}`, func(r *rig) {
		r.add(4)
		r.until(1.2)
		if status := r.wantCounts(dispatcher.Counts{Received: 4, Shelved: 3, Delivered: 1}); status.Planned != 4 || status.Released != 1 {
			t.Errorf("planned %d, released %d", status.Planned, status.Released)
		}
		r.until(10)
		r.wantSent("1@1s 1@1.495s 1@1.995s 1@2.495s")
	})
}

func TestPauseShiftsAndFlushSendsNow(t *testing.T) {
	withRig(t, flatCurve, func(r *rig) {
		r.add(4)
		r.until(2)
		expect.Must(0, r.Pause(r.Context()))
		r.until(12)
		expect.Must(0, r.Resume(r.Context()))
		r.until(14)
		expect.Must(0, r.Pause(r.Context()))
		r.add(1)
		expect.Must(0, r.Flush(r.Context()))
		r.add(4)
		r.until(60)
		r.wantSent("1@1s 1@13s 3@14s")
		r.wantCounts(dispatcher.Counts{Received: 9, Shelved: 4, Delivered: 5})
	})
}

func TestAPauseIsNotLateness(t *testing.T) {
	for name, config := range map[string]string{
		"a curve":     flatCurve,
		"batches":     `strategy: {batches: [1]}`,
		"a rate":      `strategy: {rate: 2}`,
		"a delay":     `strategy: {delay: 2s}`,
		"drops":       `strategy: {dropout: 1}`,
		"a timestamp": `{round: {messages: 4}, strategy: {points: [{at: "2000-01-01T00:00:05Z", send: 100%}]}}`,
	} {
		for end, command := range map[string]func(*dispatcher.Dispatcher, context.Context) error{
			"flush": (*dispatcher.Dispatcher).Flush, "resume": (*dispatcher.Dispatcher).Resume,
		} {
			t.Run(name+" and "+end, func(t *testing.T) {
				withRig(t, config, func(r *rig) {
					expect.Must(0, r.Pause(r.Context()))
					r.add(4)
					r.until(30)
					expect.Must(0, command(r.Dispatcher, r.Context()))
					r.until(60)
					released := 0
					for _, second := range expect.Must(r.Timeline(r.Context())).Seconds {
						released += int(second.Released)
						if second.Lateness.Max > 0 {
							r.Errorf("a message was %v ms late", second.Lateness.Max)
						}
					}
					if released != 4 {
						r.Errorf("%d messages were released", released)
					}
				})
			})
		}
	}
}

func TestPauseLeavesTimestampsAlone(t *testing.T) {
	// The bubble's clock starts at midnight on 1 January 2000, UTC.
	const points = `[{at: "2000-01-01T00:00:05Z", send: 1}, {at: "2000-01-01T00:00:20Z", send: 1}]`
	withRig(t, `{round: {messages: 2}, strategy: {points: `+points+`}}`, func(r *rig) {
		r.add(2)
		expect.Must(0, r.Pause(r.Context()))
		r.until(10)
		expect.Must(0, r.Resume(r.Context()))
		r.until(60)
		r.wantSent("1@10s 1@20s")
	})
}

func TestARestartResumesWhereTheClockStands(t *testing.T) {
	withRig(t, flatCurve, func(r *rig) {
		r.add(6)
		r.until(2)
		expect.Must(0, r.stop())
		r.until(6)
		// The closed round keeps its curve. The open one gets the new strategy.
		r.start(`{round: {timeout: 20s}, strategy: {points: [{at: 1s, send: 100%}]}}`)
		r.until(60)
		r.wantSent("1@1s 2@6s 1@7s 2@21s")
		r.wantCounts(dispatcher.Counts{Received: 6, Delivered: 6})
	})
}

func TestTimestampListsStartWithTheirStrategy(t *testing.T) {
	withRig(t, `strategy: {batches: [1]}`, func(r *rig) {
		r.add(1)
		const points = `[{at: ["2000-01-01T00:00:05Z", "2000-01-01T00:00:09Z"], send: 1}]`
		r.Configure(configure(`{round: {messages: 1}, strategy: {points: ` + points + `}}`))
		r.add(2)
		r.until(60)
		r.wantSent("1@0s 1@5s 1@9s")
	})
}

func TestMoreRoundsThanTheStateHolds(t *testing.T) {
	const n = 4200
	withRig(t, `{round: {messages: 1}, strategy: {points: [{at: 5s, send: 1}]}}`, func(r *rig) {
		r.add(n)
		r.until(6)
		r.wantCounts(dispatcher.Counts{Received: n, Delivered: n})
	})
}

func retryable(*dispatcher.Job) dispatcher.Outcome {
	return dispatcher.Outcome{Fate: dispatcher.Retry, Status: 503}
}

func TestRetriesBackOffAndHeedRetryAfter(t *testing.T) {
	withRig(t, `{max_attempts: 9, strategy: {batches: [1]}}`, func(r *rig) {
		r.answers(func(job *dispatcher.Job) dispatcher.Outcome {
			o := retryable(job)
			if job.Attempt == 8 {
				o.RetryAfter = time.Minute
			}
			return o
		})
		r.add(1)
		r.until(600)
		sent := r.attempts()
		for i, most := range []time.Duration{100, 200, 400, 800, 1600, 3200, 5000, 60_000} {
			if gap := sent[i+1].at - sent[i].at; gap > most*time.Millisecond || gap < most*time.Millisecond/2 {
				t.Errorf("attempt %d came after %v", i+2, gap)
			}
		}
		r.wantCounts(dispatcher.Counts{Received: 1, Failed: 1})
		failures, _, err := dispatcher.Failures(r.Context(), r.shelf, 0, 9)
		if err != nil || len(failures) != 1 || failures[0].Attempts != 9 || failures[0].Status != 503 {
			t.Fatalf("failures are %+v, %v", failures, err)
		}
	})
}

func TestSlowFailuresLeaveRoomForOthers(t *testing.T) {
	withRig(t, `{slots: 4, strategy: {batches: [1]}}`, func(r *rig) {
		r.answers(func(job *dispatcher.Job) dispatcher.Outcome {
			if job.Message.Number < 8 {
				return dispatcher.Outcome{Fate: dispatcher.Retry, Latency: time.Minute}
			}
			return dispatcher.Outcome{Fate: dispatcher.Delivered}
		})
		r.add(8)
		r.until(600)
		r.add(20)
		r.until(601)
		r.wantCounts(dispatcher.Counts{Received: 28, Shelved: 6, InFlight: 2, Delivered: 20})
	})
}

func TestAFailingUpstreamIsProbedAndNotFlooded(t *testing.T) {
	const n = 10_000
	withRig(t, `strategy: {batches: [1]}`, func(r *rig) {
		r.answers(retryable)
		r.add(n)
		r.until(2)
		if retries := len(r.attempts()) - n; retries < 1000 || retries > 2010 {
			t.Errorf("%d retries in two seconds", retries)
		}
		r.answers(func(*dispatcher.Job) dispatcher.Outcome { return dispatcher.Outcome{Fate: dispatcher.Delivered} })
		r.until(3)
		r.wantCounts(dispatcher.Counts{Received: n, Delivered: n})
		r.wantLogged("upstream is failing", 1)
		r.wantLogged("answering again", 1)
	})
}

func TestUncommittedDeliveriesAreLimitedButAreNotInFlight(t *testing.T) {
	withRig(t, `{slots: 1, repeats: 3, strategy: {batches: [1]}}`, func(r *rig) {
		r.shelf.failing.Store(true)
		r.add(10)
		r.until(5)
		r.wantSent("3@0s")
		r.shelf.failing.Store(false)
		r.until(6)
		r.wantCounts(dispatcher.Counts{Received: 10, Delivered: 10})
	})
}

func TestADisplacedDispatcherStops(t *testing.T) {
	withRig(t, flatCurve, func(r *rig) {
		r.add(4)
		expect.Must(r.shelf.Acquire(r.Context(), 2, nil))
		r.until(60)
		if err := r.stop(); !errors.Is(err, shelf.ErrStale) || len(r.attempts()) > 1 {
			t.Errorf("Run gave %v after %d attempts", err, len(r.attempts()))
		}
		if err := r.Pause(r.Context()); !errors.Is(err, dispatcher.ErrStopped) {
			t.Errorf("a command gave %v", err)
		}
	})
}

func TestNothingIsSentWithoutALease(t *testing.T) {
	withRig(t, flatCurve, func(r *rig) {
		r.add(4)
		r.until(2)
		r.lapsed.Store(true)
		r.until(5.9)
		r.lapsed.Store(false)
		r.until(60)
		r.wantSent("1@1s 2@6s 1@7s")
	})
}

func TestStoppingWaitsForWhatIsInFlight(t *testing.T) {
	withRig(t, `strategy: {batches: [1]}`, func(r *rig) {
		r.answers(func(*dispatcher.Job) dispatcher.Outcome {
			return dispatcher.Outcome{Fate: dispatcher.Delivered, Latency: time.Second}
		})
		r.add(3)
		expect.Must(0, r.stop())
		r.start(`strategy: {batches: [1]}`)
		r.until(60)
		r.wantSent("3@0s")
	})
}

func TestDevicesThatLeftDoNotUseUpTheRate(t *testing.T) {
	withRig(t, `{max_rate: 1, strategy: {batches: [1]}}`, func(r *rig) {
		r.answers(func(job *dispatcher.Job) dispatcher.Outcome {
			if job.Message.Number < 50 {
				return dispatcher.Outcome{Fate: dispatcher.Abandoned}
			}
			return dispatcher.Outcome{Fate: dispatcher.Delivered}
		})
		for range 52 {
			expect.Must(r.appender.Append(&shelf.Message{Kind: shelf.Ticket}))
		}
		r.until(60)
		r.wantSent("51@0s 1@995ms")
	})
}

func TestANewTimeOutDoesNotCloseARoundInThePast(t *testing.T) {
	withRig(t, flatCurve, func(r *rig) {
		r.add(2)
		r.until(100)
		expect.Must(0, r.stop())
		r.start(`{round: {messages: 4, idle: 1s}, strategy: {curves: [{f: "1", over: 8s}]}}`)
		r.until(200)
		r.wantSent("1@1m42s 1@1m46s")
	})
}

func TestPauseStopsAFlushAndKeepsWhatWasPlanned(t *testing.T) {
	withRig(t, `{max_rate: 1, round: {manual: true}, strategy: {points: [{at: 1h, send: 1}], leftover: next}}`, func(r *rig) {
		r.add(5)
		expect.Must(0, r.Flush(r.Context()))
		r.until(1.5)
		expect.Must(0, r.Pause(r.Context()))
		r.until(60)
		if status := r.wantCounts(dispatcher.Counts{Received: 5, Shelved: 3, Delivered: 2}); status.Planned != 5 || status.Round != 2 {
			t.Errorf("planned %d, and round %d is open", status.Planned, status.Round)
		}
	})
}

func TestACommandSaysWhenItCannotBeStored(t *testing.T) {
	withRig(t, flatCurve, func(r *rig) {
		r.shelf.failing.Store(true)
		for range 2 {
			if err := r.Pause(r.Context()); err == nil || !strings.Contains(err.Error(), "the store is away") {
				t.Errorf("Pause gave %v", err)
			}
		}
	})
}
