package queue

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/memory"
)

// A hookedStore lets a test act between the steps of a checkpoint. Each hook is called once.
type hookedStore struct {
	Store // This is nil: checkpoints need only records and blobs.
	blob.Memory

	records                          shelf.Records
	beforePut, beforeOpen, afterSwap func()
}

func callOnce(hook *func()) {
	if do := *hook; do != nil {
		*hook = nil
		do()
	}
}

func (s *hookedStore) Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error) {
	return s.records.Records(ctx, set, known)
}

// Swap with a hook acts like a client that has lost the answer and sent the write again.
func (s *hookedStore) Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error {
	err := s.records.Swap(ctx, set, revision, changes)
	if s.afterSwap != nil {
		callOnce(&s.afterSwap)
		return shelf.ErrStale
	}
	return err
}

func (s *hookedStore) Blobs() blob.Store { return s }

func (s *hookedStore) Put(ctx context.Context, name string, r io.Reader, size int64) (int64, error) {
	callOnce(&s.beforePut)
	return s.Memory.Put(ctx, name, r, size)
}

func (s *hookedStore) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	callOnce(&s.beforeOpen)
	return s.Memory.Open(ctx, name)
}

// A checkpointRig is one task's checkpoints.
type checkpointRig struct {
	*hookedStore
	t    *testing.T
	task taskRecords
}

func newCheckpointRig(t *testing.T) *checkpointRig {
	store := &hookedStore{records: memory.New()}
	return &checkpointRig{hookedStore: store, t: t, task: taskRecords{store: store, key: "KEY"}}
}

func (r *checkpointRig) takeOver(attempt int) *checkpointWriter {
	w := &checkpointWriter{fencedWriter: fencedWriter{task: r.task, set: checkpointSet, attempt: attempt}}
	if _, err := w.takeOver(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	return w
}

func (r *checkpointRig) save(w *checkpointWriter, model string, want error) {
	r.t.Helper()
	file := filepath.Join(r.t.TempDir(), "model")
	if err := os.WriteFile(file, []byte(model), 0o600); err != nil {
		r.t.Fatal(err)
	}
	if err := w.save(r.t.Context(), Checkpoint{Round: 1, ModelFile: file}, 0); !errors.Is(err, want) {
		r.t.Fatalf("saving %q gave %v, want %v", model, err, want)
	}
}

func (r *checkpointRig) wantOnlyModel(want string) {
	r.t.Helper()
	got, err := r.task.latestModel(r.t.Context())
	names, _ := r.Names()
	if string(got) != want || len(names) != 1 {
		r.t.Errorf("the model is %q (error: %v) among the blobs %v, want only %q", got, err, names, want)
	}
}

func TestADisplacedAttemptCannotSpoilALaterCheckpoint(t *testing.T) {
	r := newCheckpointRig(t)
	first := r.takeOver(1)
	r.save(first, "early", nil)
	r.beforePut = func() { r.save(r.takeOver(2), "later", nil) }
	r.save(first, "displaced", errTakenOver)
	r.wantOnlyModel("later")
	r.save(first, "displaced again", errTakenOver)
	r.wantOnlyModel("later")
}

func TestADisplacedAttemptSparesTheModelThatItsSuccessorStartsFrom(t *testing.T) {
	r := newCheckpointRig(t)
	first := r.takeOver(1)
	r.save(first, "early", nil)
	r.afterSwap = func() { r.takeOver(2) }
	r.save(first, "stored, but unanswered", errTakenOver)
	r.wantOnlyModel("stored, but unanswered")
}

func TestAModelThatIsReplacedWhileItIsReadIsReadAgain(t *testing.T) {
	r := newCheckpointRig(t)
	w := r.takeOver(1)
	r.save(w, "old", nil)
	r.beforeOpen = func() { r.save(w, "new", nil) }
	r.wantOnlyModel("new")
}

func TestReservationsDoNotPileUp(t *testing.T) {
	r := newCheckpointRig(t)
	w := r.takeOver(1)
	for range 10 {
		r.save(w, "model", nil)
	}
	if c, err := r.task.checkpoint(t.Context()); err != nil || len(c.reservedBlobs()) > 3 {
		t.Errorf("the reserved names are %v (error: %v)", c.reservedBlobs(), err)
	}
}
