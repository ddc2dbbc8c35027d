package queue_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task/archive"
	"github.com/simdc/deviceflow/task/queue"
)

func TestATaskWithoutBundlesShrinksWithThePool(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(8)
		for _, id := range []string{"a", "b", "c"} {
			if _, err := r.Submit(t.Context(), taskFile(id, 0, 2, 2, "")); err != nil {
				t.Fatal(err)
			}
		}
		r.Resize(alloc.Amounts{cpu: 1})
		time.Sleep(time.Minute)
		if got := r.want("b", queue.Queued, 0); !strings.Contains(got.Waiting, "too little cpu: it needs 0.002") {
			t.Errorf("got %+v", got)
		}
		r.Resize(alloc.Amounts{cpu: 5})
		if got := r.want("b", queue.Running, 0); got.Needs[0].Amount != 0.004 {
			t.Errorf("got %+v", got)
		}
		if got := r.want("c", queue.Queued, 0); !strings.Contains(got.Waiting, "side by side") {
			t.Errorf("got %+v", got)
		}

		r.crash()
		r = w.start(3)
		time.Sleep(time.Minute)
		r.want("b", queue.Succeeded, 2)
		r.want("c", queue.Succeeded, 2)
		r.wantNothingFrozen()
	})
}

func TestATaskSucceedsOnlyWithItsLastModelStored(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(1)
		r.submit("a", 0, 2, 1)
		time.Sleep(1500 * time.Millisecond)
		w.failOnce("checkpoint")
		time.Sleep(time.Minute)
		if model, err := r.Model(t.Context(), "a"); string(model) != "1.2." {
			t.Errorf("the model is %q (error: %v)", model, err)
		}
		r.want("a", queue.Succeeded, 2)
	})
}

func TestTheRoundsFromBeforeACrashAreShown(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(1)
		r.submit("a", 0, 9, 1)
		time.Sleep(4500 * time.Millisecond)
		r.crash()
		r = w.start(0)
		synctest.Wait()
		if all, err := r.Tasks(t.Context()); err != nil || all[0].State != queue.Queued || all[0].Round != 4 {
			t.Errorf("got %+v (error: %v)", all, err)
		}
		if log, _ := r.Log(t.Context(), "a", 0); !slices.Contains(log.Lines, "round 4") {
			t.Errorf("the log is %q", log.Lines)
		}
	})
}

func TestALaterFormatIsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		record := []byte(`{"format":3,"need":["in another shape"]}`)
		if err := w.store.Swap(t.Context(), "tasks", 0, map[string][]byte{"a": record}); err != nil {
			t.Fatal(err)
		}
		r := &replica{world: w}
		_, err := queue.Start(t.Context(), r, fakeRunner{r}, nil, slog.New(slog.DiscardHandler))
		if err == nil || !strings.Contains(err.Error(), "task a: it has format 3") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAClusterThatNoTaskNamesLeavesThePool(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(1)
		r.Resize(alloc.Bundle("http://ray.invalid", 4, 4e9, 0))
		time.Sleep(time.Minute)
		all, err := r.Resources(t.Context())
		if len(all) != len(r.capacity) || slices.ContainsFunc(all, func(u queue.Usage) bool { return u.Cluster != "" }) {
			t.Errorf("got %+v (error: %v)", all, err)
		}
	})
}

func TestOnlyATaskThatIsPassedLosesPatience(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(2)
		r.submit("long", 0, 100, 1)
		r.submit("first", 0, 1, 1)
		r.submit("second", 0, 1, 1)
		r.submit("large", 0, 1, 2)
		time.Sleep(3 * time.Second)
		for i := range alloc.Patience + 1 {
			if got := r.submit(strings.Repeat("s", 1+i), 0, 1, 1); (got.State == queue.Running) != (i < alloc.Patience) {
				t.Errorf("small task %d is %s", i+1, got.State)
			}
			time.Sleep(2 * time.Second)
		}
	})
}

func TestATaskFailsIfItsWorkCanNeverBeStored(t *testing.T) {
	for record, want := range map[string]struct {
		round int
		cause string
	}{
		"model": {0, "gave up after 5 tries: store round 1: the store is away"},
		"log":   {2, "gave up after 5 tries: store the result: the store is away"},
	} {
		inWorld(t, func(w *world) {
			w.refused = record
			r := w.start(1)
			r.submit("a", 0, 2, 1)
			time.Sleep(5 * time.Minute)
			if got := r.want("a", queue.Failed, want.round); got.Error != want.cause || got.Restarts != 4 {
				w.t.Errorf("with no %s stored, got %+v", record, got)
			}
			r.wantNothingFrozen()
		})
	}
}

func TestFailuresInDifferentRoundsDoNotAddUp(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(1)
		r.submit("a", 0, 30, 1)
		for range 8 {
			time.Sleep(3300 * time.Millisecond)
			w.failOnce("checkpoint")
		}
		time.Sleep(time.Minute)
		if got := r.want("a", queue.Succeeded, 30); got.Restarts != 8 {
			w.t.Errorf("got %+v", got.Status)
		}
	})
}

func TestTasksThatWereRunningGoOnFirst(t *testing.T) {
	for name, end := range map[string]func(*replica){
		"a stop":  func(r *replica) { r.stop() },
		"a crash": (*replica).crash,
		"a crash that the lease outlasts": func(r *replica) {
			r.mu.Lock()
			r.leasedUntil = time.Now().Add(2400 * time.Millisecond)
			r.mu.Unlock()
			r.crash()
		},
	} {
		inWorld(t, func(w *world) {
			r := w.start(1)
			r.submit("running", 0, 5, 1)
			r.submit("urgent", 10, 1, 1)
			time.Sleep(1500 * time.Millisecond)
			end(r)
			r.Wait()
			r = w.start(1)
			time.Sleep(time.Minute)
			r.want("urgent", queue.Succeeded, 1)
			if got := strings.Join(w.started, " "); got != "running running urgent" {
				w.t.Errorf("after %s, the tasks started in the order %s", name, got)
			}
		})
	}
}

func TestASweepFinishesARemovalThatACrashCutShort(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "first"), []byte("0."), 0o600); err != nil {
		t.Fatal(err)
	}
	inWorld(t, func(w *world) {
		r := w.start(1)
		s := submission("a", 0, 2, alloc.Amounts{cpu: 1})
		s.Uploaded = &archive.Files{Root: dir, Dir: ".", Names: []string{"first"}}
		if _, err := r.Submit(w.t.Context(), s); err != nil {
			w.t.Fatal(err)
		}
		time.Sleep(time.Minute)
		r.want("a", queue.Succeeded, 2)

		w.failOnce("-files")
		if err := r.Remove(w.t.Context(), "a"); err == nil {
			w.t.Fatal("the removal was not cut short")
		}
		w.wantBlobs(1)
		r.crash()
		w.start(1)
		synctest.Wait()
		w.wantEmptyStore()
	})
}
