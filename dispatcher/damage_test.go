package dispatcher_test

import (
	"errors"
	"testing"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
)

var fromOneDevice = shelf.Message{Device: []byte("phone"), Body: []byte("update"), Size: 6}

// wantDamaged checks that the message with this number is the only failed one, and that it is kept with its cause.
func (r *rig) wantDamaged(number uint64) {
	r.Helper()
	failures, _, err := dispatcher.Failures(r.Context(), r.shelf, 0, 9)
	if err != nil || len(failures) != 1 || failures[0].Message.Number != number || failures[0].Error != errFlippedBit.Error() {
		r.Fatalf("failures are %+v, %v", failures, err)
	}
}

func TestDropoutDoesNotHideADamagedMessage(t *testing.T) {
	withRig(t, `strategy: {batches: [1], dropout: {chance: 1}}`, func(r *rig) {
		r.shelf.damaged.Store(uint64(1), true)
		r.add(3)
		r.until(1)
		status := r.wantCounts(dispatcher.Counts{Received: 3, Dropped: 2, Failed: 1})
		if len(status.Statuses) > 0 || status.Failing {
			t.Errorf("the upstream is blamed: %+v", status.Answers)
		}
		r.wantDamaged(1)
		r.wantLogged(errFlippedBit.Error(), 1)

		expect.Must(r.Resend(r.Context(), dispatcher.AllFailed))
		r.until(2)
		r.wantDamaged(1)
		expect.Must(r.Purge(r.Context(), dispatcher.AllFailed))
		if status := r.wantCounts(dispatcher.Counts{Received: 3, Dropped: 2, Abandoned: 1}); status.ShelvedBytes != 0 {
			t.Errorf("%d bytes are left", status.ShelvedBytes)
		}
	})
}

func TestDamageWhileWaitingHoldsNoSenderUp(t *testing.T) {
	for damaged := range uint64(3) { // The first is its sender's head, and the others are in the queue.
		withRig(t, `{order: sender, strategy: {delay: {fixed: 10s}}}`, func(r *rig) {
			r.addLike(3, fromOneDevice)
			r.until(5)
			r.shelf.damaged.Store(damaged, true)
			r.until(20)
			r.wantSent("2@10s")
			r.wantCounts(dispatcher.Counts{Received: 3, Delivered: 2, Failed: 1})
			r.wantDamaged(damaged)
		})
	}
}

func TestDamageAfterTheLookaheadHoldsNoSenderUp(t *testing.T) {
	const slowThenFast = `{order: sender, round: {messages: 1}, strategy: {points: [{at: 10s, send: 1}]}}`
	withRig(t, slowThenFast, func(r *rig) {
		r.addLike(1, fromOneDevice)
		r.Configure(configure(`{order: sender, strategy: {batches: [1]}}`))
		r.addLike(1, fromOneDevice)
		r.until(5)
		r.wantSent("")
		r.shelf.damaged.Store(uint64(0), true)
		r.until(20)
		r.wantSent("1@10s")
		r.wantDamaged(0)
	})
}

func TestAShelfThatIsAwayUsesUpNoAttempt(t *testing.T) {
	withRig(t, `{max_attempts: 2, strategy: {batches: [1]}}`, func(r *rig) {
		r.answers(func(*dispatcher.Job) dispatcher.Outcome {
			return dispatcher.Outcome{Fate: dispatcher.Retry, Err: errors.New("the folder is away"), ShelfFailed: true}
		})
		r.add(1)
		r.until(4.5)
		r.wantSent("1@0s 1@1s 1@2s 1@3s 1@4s")
		if status := r.wantCounts(dispatcher.Counts{Received: 1, Shelved: 1}); len(status.Statuses) > 0 || status.Failing {
			t.Errorf("the upstream is blamed: %+v", status.Answers)
		}
		r.wantLogged("the folder is away", 1)

		r.answers(func(*dispatcher.Job) dispatcher.Outcome {
			return dispatcher.Outcome{Fate: dispatcher.Retry, Status: 503}
		})
		r.until(20)
		if status := r.wantCounts(dispatcher.Counts{Received: 1, Failed: 1}); status.Statuses["503"] != 2 {
			t.Errorf("the upstream's answers are %v", status.Statuses)
		}
	})
}
