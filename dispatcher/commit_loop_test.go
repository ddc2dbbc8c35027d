package dispatcher_test

import (
	"testing"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func (r *rig) commits() uint64 {
	_, version, err := r.shelf.State(r.Context())
	return expect.Must(version, err)
}

func TestCommitsAreSpacedFurtherWhenManyFlowsAreBusy(t *testing.T) {
	for others, want := range map[int64]uint64{0: 20, 499: 3} {
		withRig(t, "strategy: {batches: [1]}", func(r *rig) {
			r.until(2)
			r.scheduler.AddBusyFlows(others)
			before := r.commits()
			for i := range 20 {
				r.add(1)
				r.until(2 + float64(i+1)*0.05)
			}
			r.until(5)
			if got := r.commits() - before; got != want {
				t.Errorf("beside %d busy flows, 20 messages in a second took %d commits, want %d", others, got, want)
			}
		})
	}
}

func TestManyBusyFlowsDoNotHoldUpADelayedMessage(t *testing.T) {
	withRig(t, "strategy: {delay: {fixed: 300ms}}", func(r *rig) {
		r.scheduler.AddBusyFlows(5000)
		for i := range 3 {
			r.add(1)
			r.until(float64(i+1) * 0.1)
		}
		r.until(3)
		r.wantSent("1@300ms 1@400ms 1@500ms")
		r.wantCounts(dispatcher.Counts{Received: 3, Delivered: 3})
	})
}

func TestManyBusyFlowsDoNotKeepASmallShelfFull(t *testing.T) {
	const flow, weight = "strategy: {batches: [1]}", 6
	withRig(t, flow, func(r *rig) {
		config := configure(flow)
		config.MaxBytes = 3 * weight
		r.Configure(config)
		r.appender.SetLimit(config.MaxBytes)
		r.scheduler.AddBusyFlows(5000)
		for i := range 20 {
			r.add(1) // it panics if the shelf is full
			r.until(float64(i+1) * 0.05)
		}
		r.wantCounts(dispatcher.Counts{Received: 20, Delivered: 20})
	})
}

func TestManyBusyFlowsDoNotHoldUpTheStoringOfANewStrategy(t *testing.T) {
	withRig(t, "strategy: {batches: [1]}", func(r *rig) {
		r.until(2)
		r.scheduler.AddBusyFlows(5000)
		r.add(1)
		r.until(2.1)
		before := r.commits()
		r.Configure(configure("strategy: {batches: [2]}"))
		r.until(2.11)
		if r.commits() == before {
			t.Error("the new strategy is not stored")
		}
	})
}

func TestAnHourOfFailingCommitsIsRiddenOut(t *testing.T) {
	withRig(t, `{repeats: 6, order: flow, max_attempts: 2, strategy: {batches: [1]}}`, func(r *rig) {
		r.answers(func(job *dispatcher.Job) dispatcher.Outcome {
			if refused := job.Message.Number == 3 && job.Attempt == 1 || job.Message.Number == 7; refused {
				return retryable(job)
			}
			return dispatcher.Outcome{Fate: dispatcher.Delivered}
		})
		r.until(1)
		r.shelf.failing.Store(true)
		r.add(20)
		r.until(3600)
		r.wantCounts(dispatcher.Counts{Received: 20, Shelved: 17, Delivered: 3})
		r.wantLogged("cannot store progress", 1)

		r.shelf.failing.Store(false)
		r.until(3602)
		r.wantLogged("stored again", 1)
		want := dispatcher.Counts{Received: 20, Delivered: 19, Failed: 1}
		r.wantCounts(want)

		// All of it has been stored, so a restart repeats nothing.
		expect.Must(0, r.stop())
		r.start(`strategy: {batches: [1]}`)
		r.until(3700)
		r.wantCounts(want)
		if attempts := len(r.attempts()); attempts != 22 {
			t.Errorf("20 messages and two retries took %d attempts", attempts)
		}
	})
}
