package queue_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/embedded"
	"github.com/simdc/deviceflow/shelf/redis"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task/queue"
)

// A sample is all that a server had stored of its tasks when it was killed. The samples in testdata must open for
// ever, so never make them again. Each has one task file, of three rounds on an uploaded CSV file, under three ids:
// "done" has succeeded, "midway" was in its third round, and "waiting" was queued.
type sample struct {
	Records       map[string]map[string]string `json:"records"`
	BinaryRecords map[string]map[string][]byte `json:"binary_records"`
	Blobs         map[string][]byte            `json:"blobs"`
}

// A soleReplica is a store whose other replicas have all gone. It notes the sets and blobs that are written through it.
type soleReplica struct {
	shelf.Store
	sets, blobs sync.Map
}

func (*soleReplica) Self() shelf.ReplicaID                     { return 1 }
func (*soleReplica) Leased() bool                              { return true }
func (*soleReplica) Gone(id shelf.ReplicaID, _ time.Time) bool { return id != 1 }
func (s *soleReplica) Blobs() blob.Store                       { return notedBlobs{s.Store.Blobs(), &s.blobs} }

func (s *soleReplica) Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error {
	s.sets.Store(set, true)
	return s.Store.Swap(ctx, set, revision, changes)
}

type notedBlobs struct {
	blob.Store
	names *sync.Map
}

func (b notedBlobs) Put(ctx context.Context, name string, r io.Reader, size int64) (int64, error) {
	b.names.Store(name, true)
	return b.Store.Put(ctx, name, r, size)
}

func (s *soleReplica) load(t *testing.T, file string) {
	var stored sample
	if err := json.Unmarshal(expect.Must(os.ReadFile(filepath.Join("testdata", file))), &stored); err != nil {
		t.Fatal(err)
	}
	var errs []error
	for set, texts := range stored.Records {
		records := map[string][]byte{}
		for name, text := range texts {
			records[name] = []byte(text)
		}
		errs = append(errs, s.Swap(t.Context(), set, 0, records))
	}
	for set, records := range stored.BinaryRecords {
		errs = append(errs, s.Swap(t.Context(), set, 0, records))
	}
	for name, data := range stored.Blobs {
		errs = append(errs, blob.Write(t.Context(), s.Blobs(), name, data))
	}
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (s *soleReplica) wantEmpty(t *testing.T) {
	for set := range s.sets.Range {
		if records, _, err := s.Records(t.Context(), set.(string), 0); err != nil || len(records) > 0 {
			t.Errorf("%s still has %d records (error: %v)", set, len(records), err)
		}
	}
	for name := range s.blobs.Range {
		if _, err := blob.Read(t.Context(), s.Blobs(), name.(string), 1<<20); !errors.Is(err, blob.ErrNoObject) {
			t.Errorf("the blob %s is still there (error: %v)", name, err)
		}
	}
}

func TestStoredTasksOpenAndRunOn(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	stores := map[string]func(*testing.T) shelf.Store{
		"folder": func(t *testing.T) shelf.Store { return expect.Must(embedded.Open(t.TempDir(), log)) },
		"redis": func(t *testing.T) shelf.Store {
			return expect.Must(redis.Open(t.Context(), expect.Must(redis.ParseURL(redisrig.Start(t).URL())), log))
		},
	}
	for _, file := range []string{"format1.json", "format2.json"} {
		for name, open := range stores {
			t.Run(file+" in "+name, func(t *testing.T) {
				t.Parallel()
				store := &soleReplica{Store: open(t)}
				defer store.Close()
				store.load(t, file)
				ctx, stop := context.WithCancel(t.Context())
				m := expect.Must(queue.Start(ctx, store, queue.InProcess{}, alloc.Bundle("", 2, 1e9, 0), log))
				defer m.Wait()
				defer stop()

				restarts := map[string]int{"done": 0, "midway": 1, "waiting": 0}
				for id := range restarts {
					wantWholeTask(t, m, id, restarts[id])
				}
				lines := strings.Join(expect.Must(m.Log(ctx, "midway", 0)).Lines, "\n")
				if !strings.Contains(lines, "round 1:") || !strings.Contains(lines, "from_round=3") {
					t.Errorf("the log is %s", lines)
				}
				// An older build must refuse a task that has stored a model as a blob.
				if index, _, _ := store.Records(ctx, "tasks", 0); !strings.Contains(string(index["midway"]), `"format":2`) {
					t.Errorf("the task that ran on has the record %s", index["midway"])
				}

				for id := range restarts {
					if err := m.Remove(ctx, id); err != nil {
						t.Error(err)
					}
				}
				store.wantEmpty(t)
			})
		}
	}
}

// wantWholeTask waits for one of a sample's tasks to end, and checks its result, its model and its file.
func wantWholeTask(t *testing.T, m *queue.Manager, id string, restarts int) {
	ctx := t.Context()
	expect.Until(t, id+" has ended", func() bool { return expect.Must(m.Task(ctx, id)).State.Ended() })
	shown := expect.Must(m.Task(ctx, id))
	if shown.State != queue.Succeeded || shown.Restarts != restarts {
		t.Fatalf("got %+v", shown.Status)
	}
	if len(shown.Result.Rounds) != 3 || shown.Result.Messages.Delivered != 12 {
		t.Errorf("%s has the result %+v", id, shown.Result)
	}
	var model operator.Model
	if err := json.Unmarshal(expect.Must(m.Model(ctx, id)), &model); err != nil {
		t.Fatal(err)
	}
	if model.Version != 3 || math.Abs(float64(slices.Max(model.Weights))-0.014892828) > 1e-6 {
		t.Errorf("%s has the model %v", id, model)
	}
	if source := expect.Must(m.Source(ctx, id)); !strings.Contains(string(source), "clicks.csv") {
		t.Errorf("%s has the file %s", id, source)
	}
}
