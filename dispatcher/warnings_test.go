package dispatcher_test

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestOnlyLimitedOutcomesCountTowardsTheirLimit(t *testing.T) {
	withRig(t, `strategy: {batches: [1]}`, func(r *rig) {
		r.answers(func(job *dispatcher.Job) dispatcher.Outcome {
			if job.Attempt <= 7 {
				return dispatcher.Outcome{Fate: dispatcher.Retry, Err: errors.New("refused")}
			}
			return dispatcher.Outcome{Fate: dispatcher.Retry, Status: 500, Body: "oops", Limit: 5}
		})
		r.add(1)
		r.until(60)
		r.wantLogged("upstream is failing", 1)

		expect.Must(0, r.stop())
		r.start(`strategy: {batches: [1]}`)
		status := r.wantCounts(dispatcher.Counts{Received: 1, Failed: 1})
		if want := map[string]uint64{dispatcher.NoAnswer: 7, "500": 5}; !maps.Equal(status.Statuses, want) {
			t.Errorf("statuses are %v, want %v", status.Statuses, want)
		}
		last, retried := status.LastError, status.LastRetried
		if last.Body != "oops" || retried.Status != "500" || !retried.At.Before(last.At) {
			t.Errorf("the last error is %+v, and the last retried answer %+v", last, retried)
		}
	})
}

func TestAShelfThatFillsWithFailuresIsWarnedOfUntilTheyGo(t *testing.T) {
	withRig(t, `{max_bytes: 48, strategy: {batches: [1]}}`, func(r *rig) {
		r.answers(func(*dispatcher.Job) dispatcher.Outcome { return dispatcher.Outcome{Fate: dispatcher.Failed} })
		r.add(1)
		r.until(100)
		r.wantLogged("filling the shelf", 0)
		r.add(1)
		r.until(170)
		r.wantLogged("failed and is kept", 2)
		r.wantLogged("filling the shelf", 3)

		expect.Must(r.Purge(r.Context(), dispatcher.AllFailed))
		r.until(300)
		r.wantLogged("filling the shelf", 3)
	})
}

func TestRepeatsByTimeOutAreWarnedOfWhileTheyGoOn(t *testing.T) {
	withRig(t, `strategy: {batches: [1]}`, func(r *rig) {
		r.answers(func(*dispatcher.Job) dispatcher.Outcome {
			return dispatcher.Outcome{Fate: dispatcher.Retry, TimedOut: true, Latency: time.Minute}
		})
		r.add(3)
		r.until(190)
		r.wantLogged("attempts time out", 3)
		r.takes(0)
		r.until(300)
	})
}
