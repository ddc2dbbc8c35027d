package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/archive"
	"github.com/simdc/deviceflow/task/queue"
	"github.com/simdc/deviceflow/task/runner"
)

var cpu, phones = alloc.Resource{Kind: alloc.CPU}, alloc.PhonesOf("high")

// A world is replicas on one store. Their tasks are run by a fakeRunner.
type world struct {
	t     *testing.T
	store shelf.Store

	mu       sync.Mutex
	replicas []*replica
	started  []string
	runs     map[string]*replica
	sets     map[string]bool
	flaky    *rand.Rand // if set, the store sometimes fails, before or after it has made a change
	hiccup   string     // the next call on a set whose name ends so fails
	refused  string     // every change that writes a record of this name fails
}

type replica struct {
	*queue.Manager
	*world
	holder      shelf.ReplicaID
	stop        context.CancelFunc
	crashed     atomic.Bool
	leasedUntil time.Time // after a crash; guarded by the world's mu
	capacity    alloc.Amounts
	inUse       alloc.Amounts
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, store: memory.New(), runs: map[string]*replica{}, sets: map[string]bool{}}
		defer func() {
			for _, r := range w.replicas {
				r.stop()
				r.Wait()
			}
		}()
		test(w)
	})
}

func (w *world) start(cores int64) *replica {
	r := &replica{world: w, capacity: alloc.Amounts{cpu: cores, phones: 2, alloc.LocalMemory: 1e9}, inUse: alloc.Amounts{}}
	ctx, stop := context.WithCancel(context.Background())
	w.mu.Lock()
	w.replicas, r.holder, r.stop = append(w.replicas, r), shelf.ReplicaID(len(w.replicas)+1), stop
	w.mu.Unlock()
	m, err := queue.Start(ctx, r, fakeRunner{r}, r.capacity, slog.New(slog.DiscardHandler))
	if r.Manager = m; err != nil {
		w.t.Fatal(err)
	}
	return r
}

// crash leaves the store as a killed process would.
func (r *replica) crash() {
	r.crashed.Store(true)
	r.stop()
}

var errAway = errors.New("the store is away")

func (r *replica) fails() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.crashed.Load() || r.flaky != nil && r.flaky.IntN(40) == 0
}

func (w *world) failOnce(set string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hiccup = set
}

func (w *world) hiccups(set string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	hit := w.hiccup != "" && strings.HasSuffix(set, w.hiccup)
	if hit {
		w.hiccup = ""
	}
	return hit
}

func (r *replica) Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	if r.crashed.Load() || r.hiccups(set) {
		return nil, 0, errAway
	}
	return r.store.Records(ctx, set, known)
}

func (r *replica) Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error {
	if r.fails() || r.hiccups(set) {
		return errAway
	}
	r.mu.Lock()
	r.sets[set] = true
	refused := changes[r.refused] != nil
	r.mu.Unlock()
	if refused {
		return errAway
	}
	if err := r.store.Swap(ctx, set, revision, changes); err != nil || !r.fails() {
		return err
	}
	return errAway
}

func (r *replica) DeleteSet(ctx context.Context, set string) error {
	if r.fails() {
		return errAway
	}
	return r.store.DeleteSet(ctx, set)
}

func (r *replica) Now() time.Time        { return time.Now() }
func (r *replica) Self() shelf.ReplicaID { return r.holder }
func (r *replica) Leased() bool          { return true }

func (r *replica) Gone(h shelf.ReplicaID, _ time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.replicas[h-1].crashed.Load() && !time.Now().Before(r.replicas[h-1].leasedUntil)
}

// A fakeRunner plays no device. Its rounds take a second each, and its model is the list of the rounds so far, as in
// "1.2.". Its result gives that list as the variant.
type fakeRunner struct{ *replica }

func (fakeRunner) Allocate(context.Context, queue.Job) (*runner.Allocation, error) { return nil, nil }

func (r fakeRunner) Run(ctx context.Context, job queue.Job) (*runner.Result, error) {
	o, err := task.Parse("task.yaml", job.Text, job.Dir)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	if other := r.runs[o.ID]; other != nil && !other.crashed.Load() && !r.crashed.Load() {
		r.t.Errorf("task %s runs on replicas %d and %d", o.ID, other.holder, r.holder)
	}
	if r.inUse.Add(job.Granted, 1); !r.capacity.Covers(r.inUse) {
		r.t.Errorf("replica %d uses %v of %v", r.holder, r.inUse, r.capacity)
	}
	if !r.crashed.Load() {
		r.runs[o.ID], r.started = r.replica, append(r.started, o.ID)
	}
	r.mu.Unlock()
	defer func() {
		time.Sleep(30 * time.Millisecond) // winding up takes time, and keeps the resources
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.inUse.Add(job.Granted, -1); r.runs[o.ID] == r.replica {
			delete(r.runs, o.ID)
		}
	}()

	rounds, _ := os.ReadFile(filepath.Join(job.Dir, "first"))
	if job.From.Round > 0 {
		rounds, _ = os.ReadFile(job.From.ModelFile)
	}
	for round := job.From.Round + 1; round <= o.Rounds; round++ {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		rounds = fmt.Append(slices.Clip(rounds), round, ".")
		fmt.Fprintln(job.Log, "round", round)
		model := filepath.Join(job.Scratch, "model")
		if err := os.WriteFile(model, rounds, 0o600); err != nil {
			return nil, err
		}
		job.Save(queue.Checkpoint{Round: round, Result: &runner.Result{}, ModelFile: model})
	}
	return &runner.Result{Variant: string(rounds)}, nil
}

// taskFile returns a task whose bundles have milliCores each. entry has more keys for its one fleet entry.
func taskFile(id string, priority, rounds, milliCores int, entry string) queue.Submission {
	text := fmt.Appendf(nil, `{id: %q, priority: %d, rounds: %d, model_size: 2, bundle: {cpu: %v, memory: 1MB},
 operators: [{use: payload}], datasets: {d: {synthetic: {}, test_devices: 1}},
 fleet: [{grade: high, dataset: d, devices: 100, %s}]}`, id, priority, rounds, float64(milliCores)/1000, entry)
	return queue.Submission{Source: queue.Source{Text: text}}
}

func submission(id string, priority, rounds int, need alloc.Amounts) queue.Submission {
	return taskFile(id, priority, rounds, 1, fmt.Sprintf("bundles: %d, phones: %d", need[cpu], need[phones]))
}

func (r *replica) submit(id string, priority, rounds int, cores int64) queue.Task {
	r.t.Helper()
	t, err := r.Submit(r.t.Context(), submission(id, priority, rounds, alloc.Amounts{cpu: cores}))
	if err != nil {
		r.t.Fatal(err)
	}
	return t
}

func (r *replica) want(id string, state queue.State, round int) queue.Task {
	r.t.Helper()
	synctest.Wait()
	t, err := r.Task(r.t.Context(), id)
	if err != nil || t.State != state || t.Round != round {
		r.t.Fatalf("got %+v (error: %v), want %s after round %d", t, err, state, round)
	}
	return t
}

func (r *replica) wantNothingFrozen() {
	r.t.Helper()
	resources, err := r.Resources(r.t.Context())
	if err != nil || len(resources) != len(r.capacity) || slices.ContainsFunc(resources, func(u queue.Usage) bool { return u.Frozen != 0 || u.Free != u.Capacity }) {
		r.t.Errorf("replica %d has %+v (error: %v)", r.holder, resources, err)
	}
}

func TestRandomSubmitsStopsAndCrashes(t *testing.T) {
	var restarts, stopped, succeeded int
	for seed := range uint64(9) {
		inWorld(t, func(w *world) {
			random, ctx := rand.New(rand.NewPCG(seed, 0)), w.t.Context()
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
				switch id, choice := fmt.Sprint("t", step), random.IntN(20); {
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
				switch restarts += s.Restarts; {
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
		if _, err := r.Submit(t.Context(), submission("c", 0, 1, alloc.Amounts{cpu: 3})); err == nil || !strings.Contains(err.Error(), "could never fit") {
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
		if _, err := r.Submit(t.Context(), submission("d", 0, 1, alloc.Amounts{phones: 1})); err == nil || !strings.Contains(err.Error(), "phones of grade high") {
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
	dir, content := t.TempDir(), make([]byte, 5<<20) // more than one piece
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "first"), []byte("0."), 0o600), os.WriteFile(filepath.Join(dir, "large"), content, 0o600)); err != nil {
		t.Fatal(err)
	}
	inWorld(t, func(w *world) {
		r, ctx := w.start(1), w.t.Context()
		s := submission("a", 0, 1200, alloc.Amounts{cpu: 1})
		s.Uploaded = &archive.Files{Root: dir, Dir: ".", Names: []string{"large", "first"}}
		if _, err := r.Submit(ctx, s); err != nil {
			t.Fatal(err)
		}
		if _, again := r.Submit(ctx, s); !errors.As(again, new(queue.ConflictError)) || !errors.As(r.Remove(ctx, "a"), new(queue.ConflictError)) {
			t.Errorf("a running task was replaced or removed: %v", again)
		}
		r.crash()
		synctest.Wait()
		w.failOnce("files/1")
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

		if err := r.Remove(ctx, "a"); err != nil {
			t.Fatal(err)
		}
		for set := range w.sets {
			records, revision, _ := w.store.Records(ctx, set, 0)
			if len(records) > 0 || strings.HasPrefix(set, "task/") && revision != 0 {
				t.Errorf("%s still has %d records, and the revision %d", set, len(records), revision)
			}
		}
	})
}
