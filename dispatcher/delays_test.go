package dispatcher_test

import (
	"testing"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestARatePacesABacklogAndLetsALoneMessageGo(t *testing.T) {
	withRig(t, `strategy: {rate: "t < 10 ? 2 : t < 20 ? 0 : 1"}`, func(r *rig) {
		r.add(3)
		r.until(5)
		r.add(1)
		r.until(12)
		r.add(2)
		r.until(30)
		r.wantSent("1@0s 1@500ms 1@1s 1@5s 1@20s 1@21s")
	})
}

func TestARateGoesOnAfterAPauseARestartAndAChange(t *testing.T) {
	withRig(t, `strategy: {rate: 1}`, func(r *rig) {
		r.add(7)
		r.until(1.5)
		expect.Must(0, r.Pause(r.Context()))
		r.until(11.5)
		expect.Must(0, r.Resume(r.Context()))
		r.until(12.5)
		expect.Must(0, r.stop())
		r.start(`strategy: {rate: 1}`)
		r.until(13.25)
		r.Configure(configure(`strategy: {rate: 10}`))
		r.until(20)
		r.wantSent("1@0s 1@1s 1@12s 1@13s 1@13.25s 1@13.35s 1@13.45s")
	})
}

func TestDelaysAreKeptAcrossARestart(t *testing.T) {
	for delay, want := range map[string]string{"3ms": "2@3ms 1@103ms", "200ms": "2@200ms 1@300ms", "1h": "2@1h0m0s 1@1h0m0.1s"} {
		withRig(t, "strategy: {delay: "+delay+"}", func(r *rig) {
			r.add(2)
			r.until(0.1)
			r.add(1)
			if s := expect.Must(r.Status(r.Context())); s.Delayed != s.Shelved || s.Retrying != 0 || s.Released != s.Delivered {
				t.Errorf("%s: the status is %+v", delay, s)
			}
			r.until(0.15)
			expect.Must(0, r.stop())
			r.start("strategy: {delay: " + delay + "}")
			r.until(7200)
			r.wantSent(want)
			r.wantCounts(dispatcher.Counts{Received: 3, Delivered: 3})
		})
	}
}

func TestADelayAddsToASchedule(t *testing.T) {
	withRig(t, `{round: {messages: 2}, strategy: {curves: [{f: "1", over: 4s}], delay: {fixed: 10s, bandwidth: 3B/s}}}`, func(r *rig) {
		r.add(2)
		r.until(60)
		r.wantSent("1@13s 1@15s")
	})
}

func TestFlushEndsDelaysEvenInAPause(t *testing.T) {
	const n = 1000 // several pages of the index
	withRig(t, `strategy: {delay: {uniform: {min: 100ms, max: 10s}}}`, func(r *rig) {
		r.add(n)
		expect.Must(0, r.Pause(r.Context()))
		expect.Must(0, r.Flush(r.Context()))
		r.add(1)
		r.until(0.05)
		r.wantCounts(dispatcher.Counts{Received: n + 1, Shelved: 1, Delivered: n})
		expect.Must(0, r.Resume(r.Context()))
		r.until(60)
		r.wantCounts(dispatcher.Counts{Received: n + 1, Delivered: n + 1})
		if len(r.attempts()) != n+1 {
			t.Errorf("there were %d attempts", len(r.attempts()))
		}
	})
}

func TestAMessageWithoutADeviceIsReportedOnce(t *testing.T) {
	withRig(t, `strategy: {dropout: {chance: 0.5, per: device}}`, func(r *rig) {
		r.add(10)
		r.wantLogged("names none", 1)
	})
}
