package queue_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/queue"
	"github.com/simdc/deviceflow/task/runner"
)

var cpu, phones = alloc.Resource{Kind: alloc.CPU}, alloc.PhonesOf("high")

// A world is replicas on one store. Their tasks are run by a fakeRunner.
type world struct {
	t     *testing.T
	store shelf.Store
	blobs blob.Memory

	mu       sync.Mutex
	replicas []*replica
	started  []string
	runs     map[string]*replica
	sets     map[string]bool
	flaky    *rand.Rand     // If this is set, the store sometimes fails, before or after it has made a change.
	faults   map[string]int // The flaky store counts its faults here, by task.
	failNext string         // The next call on a set or a blob whose name ends with this fails.
	refused  string         // Every write of a record with this name, or of a blob with this in its name, fails.
}

type replica struct {
	*queue.Manager
	*world
	id          shelf.ReplicaID
	stop        context.CancelFunc
	crashed     atomic.Bool
	leasedUntil time.Time // The lease outlasts a crash until this time. The world's mu guards it.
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
	w.replicas = append(w.replicas, r)
	r.id = shelf.ReplicaID(len(w.replicas))
	r.stop = stop
	w.mu.Unlock()
	m, err := queue.Start(ctx, r, fakeRunner{r}, r.capacity, slog.New(slog.DiscardHandler))
	if err != nil {
		w.t.Fatal(err)
	}
	r.Manager = m
	return r
}

// crash leaves the store as a killed process would.
func (r *replica) crash() {
	r.crashed.Store(true)
	r.stop()
}

var errAway = errors.New("the store is away")

// maxFaultsPerTask is one less than the tries after which the queue rightly gives a task up.
const maxFaultsPerTask = 4

// taskKey finds a task's key in the name of one of its sets or blobs.
var taskKey = regexp.MustCompile(`^task[/-][A-Z2-7]+`)

// fails reports whether a write to the set or blob of this name is to fail.
func (r *replica) fails(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.crashed.Load() {
		return true
	}
	if r.flaky == nil || r.flaky.IntN(40) != 0 {
		return false
	}
	key := strings.Replace(taskKey.FindString(name), "-", "/", 1) // A task's blobs count together with its sets.
	if r.faults == nil {
		r.faults = map[string]int{}
	}
	r.faults[key]++
	return key == "" || r.faults[key] <= maxFaultsPerTask
}

func (w *world) failOnce(suffix string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failNext = suffix
}

func (w *world) failsNow(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	hit := w.failNext != "" && strings.HasSuffix(name, w.failNext)
	if hit {
		w.failNext = ""
	}
	return hit
}

func (r *replica) Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	if r.crashed.Load() || r.failsNow(set) {
		return nil, 0, errAway
	}
	return r.store.Records(ctx, set, known)
}

func (r *replica) Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error {
	if r.fails(set) || r.failsNow(set) {
		return errAway
	}
	r.mu.Lock()
	r.sets[set] = true
	refused := changes[r.refused] != nil
	r.mu.Unlock()
	if refused {
		return errAway
	}
	if err := r.store.Swap(ctx, set, revision, changes); err != nil || !r.fails(set) {
		return err
	}
	return errAway
}

func (r *replica) DeleteSet(ctx context.Context, set string) error {
	if r.fails(set) {
		return errAway
	}
	return r.store.DeleteSet(ctx, set)
}

func (r *replica) Blobs() blob.Store { return faultyBlobs{r} }

// faultyBlobs is the world's blobs as one replica reaches them.
type faultyBlobs struct{ *replica }

func (b faultyBlobs) Put(ctx context.Context, name string, r io.Reader, size int64) (int64, error) {
	if b.fails(name) || b.failsNow(name) || b.refused != "" && strings.Contains(name, b.refused) {
		return 0, errAway
	}
	if old, _, err := b.blobs.Open(ctx, name); err == nil {
		old.Close()
		b.t.Errorf("the blob %s is written again", name)
	}
	if size, err := b.blobs.Put(ctx, name, r, size); err != nil || !b.fails(name) {
		return size, err
	}
	return 0, errAway
}

func (b faultyBlobs) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	if b.crashed.Load() || b.failsNow(name) {
		return nil, 0, errAway
	}
	return b.blobs.Open(ctx, name)
}

func (b faultyBlobs) Delete(ctx context.Context, name string) error {
	if b.fails(name) || b.failsNow(name) {
		return errAway
	}
	return b.blobs.Delete(ctx, name)
}

func (w *world) wantBlobs(want int) {
	w.t.Helper()
	if names, _ := w.blobs.Names(); len(names) != want {
		w.t.Errorf("the store has the blobs %v, want %d", names, want)
	}
}

// wantEmptyStore checks that no task has left anything.
func (w *world) wantEmptyStore() {
	w.t.Helper()
	w.wantBlobs(0)
	for set := range w.sets {
		records, revision, _ := w.store.Records(w.t.Context(), set, 0)
		if len(records) > 0 || strings.HasPrefix(set, "task/") && revision != 0 {
			w.t.Errorf("%s still has %d records, and the revision %d", set, len(records), revision)
		}
	}
}

func (r *replica) Now() time.Time        { return time.Now() }
func (r *replica) Self() shelf.ReplicaID { return r.id }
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
	t, err := task.Parse("task.yaml", job.Text, job.Dir)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	if other := r.runs[t.ID]; other != nil && !other.crashed.Load() && !r.crashed.Load() {
		r.t.Errorf("task %s runs on replicas %d and %d", t.ID, other.id, r.id)
	}
	r.inUse.Add(job.Granted, 1)
	if !r.capacity.Covers(r.inUse) {
		r.t.Errorf("replica %d uses %v of %v", r.id, r.inUse, r.capacity)
	}
	if !r.crashed.Load() {
		r.runs[t.ID] = r.replica
		r.started = append(r.started, t.ID)
	}
	r.mu.Unlock()
	defer func() {
		time.Sleep(30 * time.Millisecond) // Ending takes time, and the task keeps its resources meanwhile.
		r.mu.Lock()
		defer r.mu.Unlock()
		r.inUse.Add(job.Granted, -1)
		if r.runs[t.ID] == r.replica {
			delete(r.runs, t.ID)
		}
	}()

	rounds, _ := os.ReadFile(filepath.Join(job.Dir, "first"))
	if job.From.Round > 0 {
		rounds, _ = os.ReadFile(job.From.ModelFile)
	}
	for round := job.From.Round + 1; round <= t.Rounds; round++ {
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
	taken := func(u queue.Usage) bool { return u.Frozen != 0 || u.Free != u.Capacity }
	if err != nil || len(resources) != len(r.capacity) || slices.ContainsFunc(resources, taken) {
		r.t.Errorf("replica %d has %+v (error: %v)", r.id, resources, err)
	}
}
