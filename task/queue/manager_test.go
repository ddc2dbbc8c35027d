package queue_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task/archive"
	"github.com/simdc/deviceflow/task/queue"
)

func TestRandomSubmitsStopsAndCrashes(t *testing.T) {
	var restarts, stopped, succeeded int
	for seed := range uint64(9) {
		inWorld(t, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			ctx := w.t.Context()
			var live []*replica
			for range 1 + seed%3 {
				live = append(live, w.start(8))
			}
			w.mu.Lock()
			w.flaky = rand.New(rand.NewPCG(seed, 1))
			w.mu.Unlock()
			acknowledged, told := map[string]bool{}, map[string]bool{}
			for step := range 80 {
				i := random.IntN(len(live))
				id := fmt.Sprint("t", step)
				switch choice := random.IntN(20); {
				case choice < 12:
					need := alloc.Amounts{cpu: 1 + random.Int64N(8), phones: random.Int64N(3)}
					_, err := live[i].Submit(ctx, submission(id, random.IntN(11), 1+random.IntN(4), need))
					acknowledged[id] = err == nil
				case choice < 17:
					id = fmt.Sprint("t", step-random.IntN(8))
					_, _ = live[i].Stop(ctx, id)
					told[id] = true
				case choice < 19:
					live[i].crash()
					live[i] = w.start(8)
				default:
					live[i].stop()
					live[i].Wait()
					live[i].crash()
					live[i] = w.start(8)
				}
				time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond)
			}
			time.Sleep(150 * time.Second)

			all, _ := live[0].Tasks(ctx)
			for _, s := range all {
				delete(acknowledged, s.ID)
				shown, _ := live[0].Task(ctx, s.ID)
				restarts += s.Restarts
				switch {
				case s.State == queue.Stopped && told[s.ID]:
					stopped++
				case s.State == queue.Succeeded && shown.Result.Variant == "1.2.3.4."[:2*s.Rounds]:
					succeeded++
				default:
					w.t.Errorf("seed %d: %+v, with the result %+v", seed, s, shown.Result)
				}
			}
			for id, taken := range acknowledged {
				if taken {
					w.t.Errorf("seed %d: task %s is lost", seed, id)
				}
			}
			for _, r := range live {
				r.wantNothingFrozen()
			}

			w.mu.Lock()
			w.flaky = nil
			w.mu.Unlock()
			for _, s := range all {
				if err := live[0].Remove(ctx, s.ID); err != nil {
					w.t.Error(err)
				}
			}
			w.wantBlobs(0)
		})
	}
	if min(restarts, stopped, succeeded) < 25 {
		t.Errorf("too little happened: %d restarts, %d stopped, %d succeeded", restarts, stopped, succeeded)
	}
}

func TestSeveralRunAtOnceAndTheRestByPriority(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(4)
		for i, priority := range []int{0, 0, 1, 9, 5, 9} {
			r.submit(fmt.Sprint(i), priority, 1+i, 2)
			synctest.Wait()
		}
		r.want("1", queue.Running, 0)
		if got := r.want("4", queue.Queued, 0); got.Place != 3 || !strings.Contains(got.Waiting, "other tasks have frozen cpu") {
			t.Errorf("got %+v", got)
		}
		time.Sleep(time.Minute)
		r.want("2", queue.Succeeded, 3)
		if got := strings.Join(w.started, ""); got != "013542" {
			t.Errorf("started in the order %s", got)
		}
	})
}

func TestCapacityChangesWhileTasksRun(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(4)
		r.submit("a", 0, 3, 3)
		r.submit("b", 0, 1, 3)
		r.Resize(alloc.Amounts{cpu: 2})
		_, err := r.Submit(t.Context(), submission("c", 0, 1, alloc.Amounts{cpu: 3}))
		if err == nil || !strings.Contains(err.Error(), "could never fit") {
			t.Errorf("got %v", err)
		}
		time.Sleep(time.Minute)
		r.want("a", queue.Succeeded, 3)
		if got := r.want("b", queue.Queued, 0); !strings.Contains(got.Waiting, "the pool has too little cpu") {
			t.Errorf("got %+v", got)
		}
		r.Resize(alloc.Amounts{cpu: 3})
		r.want("b", queue.Running, 0)

		r.SetPhones(map[string]int{"low": 1})
		_, err = r.Submit(t.Context(), submission("d", 0, 1, alloc.Amounts{phones: 1}))
		if err == nil || !strings.Contains(err.Error(), "phones of grade high") {
			t.Errorf("got %v", err)
		}
	})
}

func TestATaskThatKeepsCrashingItsServerFails(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(1)
		r.submit("a", 0, 9, 1)
		crash := func(after time.Duration, times int) {
			for range times {
				time.Sleep(after)
				r.crash()
				r = w.start(1)
			}
		}
		crash(1500*time.Millisecond, 6)
		r.want("a", queue.Running, 6)
		crash(500*time.Millisecond, 4)
		if got := r.want("a", queue.Failed, 6); !strings.Contains(got.Error, "went down 5 times during round 7") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestFilesAndLogsOutliveAReplicaUntilTheTaskIsRemoved(t *testing.T) {
	dir, content := t.TempDir(), make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for name, data := range map[string][]byte{"first": []byte("0."), "large": content} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	inWorld(t, func(w *world) {
		r := w.start(1)
		ctx := w.t.Context()
		s := submission("a", 0, 1200, alloc.Amounts{cpu: 1})
		s.Uploaded = &archive.Files{Root: dir, Dir: ".", Names: []string{"large", "first"}}
		if _, err := r.Submit(ctx, s); err != nil {
			t.Fatal(err)
		}
		_, again := r.Submit(ctx, s)
		if !errors.As(again, new(queue.ConflictError)) || !errors.As(r.Remove(ctx, "a"), new(queue.ConflictError)) {
			t.Errorf("a running task was replaced or removed: %v", again)
		}
		r.crash()
		synctest.Wait()
		w.failOnce("-files")
		r = w.start(1)
		time.Sleep(1201 * time.Second)
		if got := r.want("a", queue.Succeeded, 1200); !strings.HasPrefix(got.Result.Variant, "0.1.2.") {
			t.Errorf("got %.50s", got.Result.Variant)
		}
		whole, _ := r.Log(ctx, "a", 0)
		end, _ := r.Log(ctx, "a", whole.Next-2)
		if len(whole.Lines) != 1000 || len(end.Lines) != 2 || end.Lines[0] != "round 1200" || !end.Ended {
			t.Errorf("the log has %d lines, and ends %+v", len(whole.Lines), end)
		}

		w.wantBlobs(2) // These are the files and the last model.
		if err := r.Remove(ctx, "a"); err != nil {
			t.Fatal(err)
		}
		w.wantEmptyStore()
	})
}
