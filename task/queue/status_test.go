package queue_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/task/queue"
)

func TestTheQueueNamesWhoHoldsWhat(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(4)
		r.submit("b", 0, 9, 1)
		r.submit("a", 0, 9, 3)
		if waiting := r.submit("c", 0, 9, 1); !slices.Equal(waiting.WaitsFor, []string{"a", "b"}) || waiting.Holds != nil {
			t.Errorf("the queued task is %+v", waiting.Status)
		}
		if running := r.want("a", queue.Running, 0); !slices.Equal(running.Holds, running.Needs) || len(running.Holds) == 0 {
			t.Errorf("the running task is %+v", running)
		}
		cores := expect.Must(r.Resources(t.Context()))[0]
		if want := []queue.Holder{{Task: "a", Amount: 0.003}, {Task: "b", Amount: 0.001}}; !slices.Equal(cores.Holders, want) {
			t.Errorf("the cores are %+v", cores)
		}
	})
}

func TestATasksTimeLeavesOutWaitsAndDowntime(t *testing.T) {
	stop := func(r *replica) {
		r.stop()
		r.Wait()
	}
	for name, end := range map[string]func(*replica){"a stop": stop, "a crash": (*replica).crash} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := w.start(1)
				r.submit("first", 0, 20, 1)
				r.submit("t", 0, 10, 1)
				time.Sleep(24500 * time.Millisecond)
				end(r)
				time.Sleep(time.Hour)
				r = w.start(1)
				time.Sleep(time.Minute)
				if took := r.want("t", queue.Succeeded, 10).Seconds; took < 10 || took > 11 {
					t.Errorf("ten rounds of a second took %v s", took)
				}
			})
		})
	}
}

func TestALaterTaskOfTheSameIDIsLeftAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		r, ctx := w.start(1), t.Context()
		first := r.submit("t", 0, 1, 1)
		isFirst := func(etag string) bool { return etag == first.ETag }
		expect.Must(r.Stop(ctx, "t", isFirst))
		expect.Must(0, r.Remove(ctx, "t", isFirst))

		r.submit("t", 0, 1, 1)
		_, stopErr := r.Stop(ctx, "t", isFirst)
		time.Sleep(time.Minute)
		if err := r.Remove(ctx, "t", isFirst); !errors.Is(err, queue.ErrReplaced) || !errors.Is(stopErr, queue.ErrReplaced) {
			t.Errorf("Stop gave %v, and Remove %v", stopErr, err)
		}
		r.want("t", queue.Succeeded, 1)
	})
}
