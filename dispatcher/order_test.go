package dispatcher_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
)

const inOrder = `{order: sender, strategy: {batches: [1]}}`

// addFrom appends one message for each letter. A capital is a device, and a small letter a connection.
func (r *rig) addFrom(senders string) {
	for _, letter := range []byte(senders) {
		m := shelf.Message{Origin: shelf.Origin{Replica: 1}, Connection: uint64(letter), Body: []byte{letter}, Size: 1}
		if letter < 'a' {
			m.Device = []byte{letter}
		}
		expect.Must(r.appender.Append(&m))
	}
	synctest.Wait()
}

func (r *rig) takes(latency time.Duration) {
	r.answers(func(*dispatcher.Job) dispatcher.Outcome {
		return dispatcher.Outcome{Fate: dispatcher.Delivered, Status: 200, Latency: latency}
	})
}

// wantOrder compares the numbers of all attempts so far.
func (r *rig) wantOrder(want string) {
	r.Helper()
	var numbers []uint64
	for _, a := range r.attempts() {
		numbers = append(numbers, a.number)
	}
	if got := fmt.Sprint(numbers); got != want {
		r.Fatalf("sent %s\nwant %s", got, want)
	}
}

func TestEachOrderAllowsItsOwnParallelism(t *testing.T) {
	for order, want := range map[string]string{
		"none":   "5@0s",
		"sender": "2@0s 2@100ms 1@200ms",
		"flow":   "1@0s 1@100ms 1@200ms 1@300ms 1@400ms",
	} {
		withRig(t, `{strategy: {batches: [1]}, order: `+order+`}`, func(r *rig) {
			r.takes(100 * time.Millisecond)
			r.addFrom("AbAbA")
			r.until(1)
			r.wantSent(want)
			r.wantLogged("late mainly", 0)
		})
	}
}

func TestASenderThatAlwaysFailsStallsNobodyElse(t *testing.T) {
	const backlog = 6000 // more than may wait in memory
	for name, latency := range map[string]time.Duration{"refused": 0, "never answered": time.Minute} {
		t.Run(name, func(t *testing.T) {
			withRig(t, `{order: sender, slots: 2, strategy: {batches: [1]}}`, func(r *rig) {
				r.answers(func(job *dispatcher.Job) dispatcher.Outcome {
					if job.Message.Body[0] == 'A' {
						return dispatcher.Outcome{Fate: dispatcher.Retry, Latency: latency}
					}
					return dispatcher.Outcome{Fate: dispatcher.Delivered}
				})
				r.addFrom(string(slices.Repeat([]byte("AAb"), backlog/2)))
				r.until(0.1)
				if status := expect.Must(r.Status(r.Context())); status.Delivered != backlog/2 {
					t.Fatalf("the other sender has had to wait: %+v", status)
				}
				r.until(0.5)
				status := expect.Must(r.Status(r.Context()))
				if status.Delivered != backlog/2 || status.Queued != backlog-1 || status.Planned-status.Released != backlog-1 {
					t.Fatalf("status is %+v", status)
				}
				if pages := expect.Must(r.shelf.Pages(r.Context(), 0, 2)); len(pages) > 1 {
					t.Errorf("the stalled sender keeps the pages %v", pages)
				}

				before := len(r.attempts())
				r.takes(0)
				r.until(70)
				r.wantCounts(dispatcher.Counts{Received: backlog * 3 / 2, Delivered: backlog * 3 / 2})
				if !slices.IsSortedFunc(r.attempts()[before:], func(a, b attempt) int { return int(a.number) - int(b.number) }) {
					t.Error("the backlog left out of order")
				}
			})
		})
	}
}

func TestOrderHoldsAcrossRoundsThatOverlap(t *testing.T) {
	withRig(t, `{order: sender, round: {messages: 2}, strategy: {curves: [{f: "1", over: 8s}]}}`, func(r *rig) {
		r.addFrom("AB") // due at 2 s and 6 s
		r.until(1)
		r.addFrom("BC") // due at 3 s and 7 s
		r.until(10)
		r.wantOrder("[0 1 2 3]")
		r.wantSent("1@2s 2@6s 1@7s")
		r.wantLogged("late mainly", 1)
	})
}

func TestADelayReordersOnlyAConnectionThatNamesNoDevice(t *testing.T) {
	for senders, sorted := range map[string]bool{"AAAAAAAAAA": true, "aaaaaaaaaa": false} {
		withRig(t, `{order: sender, strategy: {delay: {uniform: {min: 0s, max: 10s}}}}`, func(r *rig) {
			r.addFrom(senders)
			r.until(10.5)
			r.wantCounts(dispatcher.Counts{Received: 10, Delivered: 10})
			if got := slices.IsSortedFunc(r.attempts(), func(a, b attempt) int { return int(a.number) - int(b.number) }); got != sorted {
				t.Errorf("%s left as %v", senders, r.attempts())
			}
		})
	}
}

func TestResentMessagesKeepTheirOrder(t *testing.T) {
	withRig(t, inOrder, func(r *rig) {
		r.answers(func(*dispatcher.Job) dispatcher.Outcome { return dispatcher.Outcome{Fate: dispatcher.Failed} })
		r.addFrom("AAA")
		r.until(1)
		r.takes(time.Second)
		expect.Must(r.Resend(r.Context(), dispatcher.AllFailed))
		r.until(10)
		r.wantOrder("[0 1 2 0 1 2]")
		r.wantSent("3@0s 1@1s 1@2s 1@3s")
	})
}

func TestTheLogTellsAnOutageFromAStalledSender(t *testing.T) {
	refuse := func(r *rig, senders string) {
		r.answers(func(job *dispatcher.Job) dispatcher.Outcome {
			if strings.Contains(senders, string(job.Message.Body)) {
				return dispatcher.Outcome{Fate: dispatcher.Retry, Status: 503}
			}
			return dispatcher.Outcome{Fate: dispatcher.Delivered, Status: 200}
		})
	}
	for refused, stalled := range map[string]int{"AB": 0, "A": 1} {
		withRig(t, inOrder, func(r *rig) {
			refuse(r, refused)
			for second := range 10 {
				r.addFrom("AB")
				r.until(float64(second + 1))
			}
			refuse(r, "")
			r.until(20)
			r.wantCounts(dispatcher.Counts{Received: 20, Delivered: 20})
			r.wantLogged("retried again and again", stalled)
			r.wantLogged("upstream is failing", 1-stalled)
			r.wantLogged("late mainly", 0)
		})
	}
}

func TestGivingUpOrderFreesWhatWaits(t *testing.T) {
	withRig(t, inOrder, func(r *rig) {
		r.takes(time.Minute)
		r.addFrom("AAAA")
		r.until(1)
		r.Configure(configure(`strategy: {batches: [1]}`))
		r.until(2)
		r.wantSent("1@0s 3@1s")
		r.wantLogged("late mainly", 0)
	})
}
