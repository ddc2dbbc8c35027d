package gate_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/sorter/gate"
)

// A fixture is a gate that is being watched, with one flow whose shelf is in memory.
type fixture struct {
	*gate.Gate
	t     *testing.T
	route gate.Route
	shelf *hookedShelf
	last  uint64 // the serial number of the last request
}

// A hookedShelf calls beforeAppend, if it is set. An error from that function fails the append.
type hookedShelf struct {
	shelf.Shelf
	beforeAppend func() error
}

func (s *hookedShelf) Append(ctx context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	if s.beforeAppend != nil {
		if err := s.beforeAppend(); err != nil {
			return shelf.Receipt{}, err
		}
	}
	return s.Shelf.Append(ctx, b)
}

// run runs a test on a fake clock.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		defer store.Close()
		inner, err := store.Shelf(t.Context(), "f")
		if err != nil {
			t.Fatal(err)
		}
		f := &fixture{t: t, shelf: &hookedShelf{Shelf: inner}}
		appender, err := shelf.NewAppender(t.Context(), f.shelf, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		f.route = gate.Route{Flow: new(gate.Flow), Appender: appender, MaxHeld: 10}
		f.Gate = gate.New(func(o shelf.Origin) { f.Resolve(o.Serial, gate.Supersede, func(gate.Result) {}) })
		go f.Watch(t.Context())
		test(t, f)
	})
}

// A recorder keeps the values that callbacks are given.
type recorder[T comparable] struct {
	mu     sync.Mutex
	values []T
}

func (r *recorder[T]) Receive(value T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, value)
}

// want waits until nothing more can happen at this instant, and checks all the values so far.
func (r *recorder[T]) want(t *testing.T, want ...T) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.values, want) {
		t.Errorf("got %+v, want %+v", r.values, want)
	}
}

// A request is a Waiter whose device is present until left is set.
type request struct {
	recorder[gate.Verdict]
	message shelf.Message
	entry   gate.Entry
	left    atomic.Bool
}

func (r *request) Present() bool { return !r.left.Load() }

func (f *fixture) newRequest(key string) *request {
	f.last++
	r := &request{message: shelf.Message{Origin: shelf.Origin{Replica: 1, Serial: f.last}, Key: []byte(key)}}
	r.entry.Waiter = r
	return r
}

func (f *fixture) enter(key string) *request {
	f.t.Helper()
	r := f.newRequest(key)
	if err := f.Enter(f.route, &r.message, &r.entry); err != nil {
		f.t.Fatal(err)
	}
	return r
}

// resolve gives a verdict as a dispatcher does, and returns the recorder of the result.
func (f *fixture) resolve(r *request, v gate.Verdict) *recorder[gate.Result] {
	results := new(recorder[gate.Result])
	f.Resolve(r.message.Origin.Serial, v, results.Receive)
	return results
}

func (f *fixture) wantDeparted(want int64) {
	f.t.Helper()
	if got := f.route.Flow.Departed(); got != want {
		f.t.Errorf("%d tickets have departed, want %d", got, want)
	}
}

var (
	delivered = gate.Result{Status: 200}
	abandoned = gate.Result{}
	away      = gate.Result{Away: true}
	notAway   = gate.Result{}
)

func TestTheDispatcherHearsOnlyWhenTheVerdictHasBeenCarriedOut(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		r := f.enter("")
		time.Sleep(time.Hour)
		r.want(t)

		results := f.resolve(r, gate.Forward)
		r.want(t, gate.Forward)
		results.want(t)
		f.Finish(&r.entry, delivered)
		results.want(t, delivered)

		f.resolve(r, gate.Forward).want(t, abandoned)
		r.want(t, gate.Forward)
	})
}

func TestADispatcherThatTakesOverLearnsTheResultOfTheFirstVerdict(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		r := f.enter("")
		first, second := f.resolve(r, gate.Forward), f.resolve(r, gate.Drop)
		r.left.Store(true)
		time.Sleep(2 * gate.WatchInterval)
		f.Stop()
		r.want(t, gate.Forward)

		f.Finish(&r.entry, delivered)
		first.want(t, delivered)
		second.want(t, delivered)
	})
}

func TestAnEntryServesOneRequestAfterAnother(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.route.MaxHold = time.Minute
		r := f.enter("a")
		first := f.resolve(r, gate.Forward)
		f.Finish(&r.entry, delivered)

		f.route.MaxHold = 0
		r.message = f.newRequest("b").message
		if err := f.Enter(f.route, &r.message, &r.entry); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		second := f.resolve(r, gate.Drop)
		f.Finish(&r.entry, gate.Result{Dropped: true})
		r.want(t, gate.Forward, gate.Drop)
		first.want(t, delivered)
		second.want(t, gate.Result{Dropped: true})
	})
}

func TestTheTicketOfADeviceThatLeftIsDepartedUntilItsVerdict(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		leaves, stays := f.enter(""), f.enter("")
		leaves.left.Store(true)
		time.Sleep(2 * gate.WatchInterval)
		leaves.want(t, gate.Rejected)
		stays.want(t)
		f.Finish(&leaves.entry, abandoned)
		f.wantDeparted(1)

		f.resolve(leaves, gate.Forward).want(t, abandoned)
		f.wantDeparted(0)
	})
}

func TestAFlowAdmitsUpToItsLimitAndAsManyDepartedTickets(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.route.MaxHeld = 2
		admitAll := func() (admitted int64) {
			for {
				others, ok := f.route.Admit()
				if !ok {
					return admitted
				}
				if others != admitted {
					t.Errorf("request %d is told of %d others", admitted, others)
				}
				admitted++
			}
		}
		for departed, want := range []int64{2, 2, 2, 1, 0} {
			got := admitAll()
			if got != want || f.route.Flow.Requests() != want {
				t.Errorf("beside %d departed tickets, %d are admitted and %d counted, want %d",
					departed, got, f.route.Flow.Requests(), want)
			}
			for range got {
				f.route.Flow.Leave()
			}
			f.enter("").left.Store(true)
			time.Sleep(2 * gate.WatchInterval)
		}
	})
}

func TestARetrySupersedesTheRequestWithItsKey(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		first, other, retry := f.enter("a"), f.enter("b"), f.enter("a")
		first.want(t, gate.Supersede)
		other.want(t)
		retry.want(t)
	})
}

func TestAnExpiredHoldKeepsItsPlaceOnlyIfItHasAKey(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.route.MaxHold = 10 * time.Second
		keyed, plain := f.enter("a"), f.enter("")
		time.Sleep(f.route.MaxHold - time.Nanosecond)
		keyed.want(t)
		time.Sleep(time.Nanosecond)
		for _, r := range []*request{keyed, plain} {
			r.want(t, gate.HoldExpired)
			f.Finish(&r.entry, abandoned)
		}
		f.wantDeparted(2)
		f.resolve(keyed, gate.Ready).want(t, away)
		f.resolve(plain, gate.Ready).want(t, notAway)

		f.enter("a")
		f.resolve(keyed, gate.Ready).want(t, notAway)
		f.wantDeparted(1)
		keyed.want(t, gate.HoldExpired)
	})
}

func TestARetryIsExpectedForAMinute(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.route.MaxHold = time.Second
		r := f.enter("a")
		time.Sleep(time.Minute)
		f.resolve(r, gate.Ready).want(t, away)
		time.Sleep(f.route.MaxHold + 2*gate.WatchInterval)
		f.resolve(r, gate.Ready).want(t, notAway)
		f.wantDeparted(1)
		r.want(t, gate.HoldExpired)
	})
}

func TestAnAnnouncedVerdictPutsOffTheExpiryOnce(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.route.MaxHold = time.Second
		r := f.enter("a")
		f.resolve(r, gate.Ready).want(t, notAway)
		time.Sleep(5 * time.Second)
		r.want(t)
		time.Sleep(time.Second)
		r.want(t, gate.HoldExpired)
	})
}

func TestRejectEndsOneFlowsRequestsAndForgetsTheirTickets(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		spared := f.enter("")
		f.route.Flow = new(gate.Flow)
		rejected := f.enter("")
		f.Reject(f.route.Flow)
		rejected.want(t, gate.Rejected)
		spared.want(t)
		f.wantDeparted(0)

		f.Reject(nil)
		spared.want(t, gate.Rejected)
		rejected.want(t, gate.Rejected)
	})
}

func TestAStoppedGateHoldsNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		held, late := f.enter(""), f.newRequest("")
		f.Stop()
		held.want(t, gate.Rejected)
		if err := f.Enter(f.route, &late.message, &late.entry); !errors.Is(err, gate.ErrStopped) {
			t.Errorf("Enter returned %v", err)
		}
		late.want(t)
	})
}

func TestAFailedAppendGivesAnErrorOrAVerdictButNeverBoth(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		broken := errors.New("broken")
		f.shelf.beforeAppend = func() error {
			time.Sleep(2 * gate.WatchInterval)
			return broken
		}
		stays, leaves := f.newRequest(""), f.newRequest("")
		if err := f.Enter(f.route, &stays.message, &stays.entry); !errors.Is(err, broken) {
			t.Errorf("Enter returned %v", err)
		}
		f.resolve(stays, gate.Forward).want(t, abandoned)
		stays.want(t)

		leaves.left.Store(true)
		if err := f.Enter(f.route, &leaves.message, &leaves.entry); err != nil {
			t.Errorf("after a verdict, Enter returned %v", err)
		}
		leaves.want(t, gate.Rejected)
		f.wantDeparted(0)
	})
}

func TestADropIsRememberedUntilItsDeviceSendsAnotherMessage(t *testing.T) {
	message := func(device, key string) *shelf.Message {
		return &shelf.Message{Device: []byte(device), Key: []byte(key)}
	}
	route := gate.Route{Flow: new(gate.Flow)}
	route.RememberDrop(message("unremembered", "a"))
	route.ResendPause = time.Second
	route.RememberDrop(message("keyless", ""))
	route.RememberDrop(message("d", "a"))
	for i, step := range []struct {
		device, key string
		want        bool
	}{
		{"unremembered", "a", false}, {"keyless", "", false},
		{"d", "a", true}, {"d", "a", true}, {"d", "b", false}, {"d", "a", false},
	} {
		if got := route.WasDropped(message(step.device, step.key)); got != step.want {
			t.Errorf("step %d, %+v: got %v", i, step, got)
		}
	}
}

func TestAResendWaitsForThePauseOrForTheStop(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.route.ResendPause = time.Minute
		first, second := f.newRequest("a"), f.newRequest("b")
		f.AfterResendPause(f.route, first)
		time.Sleep(time.Minute - time.Nanosecond)
		first.want(t)
		f.AfterResendPause(f.route, second)
		time.Sleep(time.Nanosecond)
		first.want(t, gate.Drop)
		second.want(t)
		f.Stop()
		second.want(t, gate.Drop)
	})
}

func TestWhatTravelsBetweenReplicasKeepsItsForm(t *testing.T) {
	if gate.Forward != 0 || gate.Drop != 1 || gate.Supersede != 2 || gate.Ready != 3 {
		t.Error("a verdict has changed its number")
	}
	got, _ := json.Marshal(gate.Result{Away: true, Dropped: true, Status: 200, Code: "OK", Error: "e", Latency: 5})
	if want := `{"away":true,"dropped":true,"status":200,"code":"OK","error":"e","latency":5}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
