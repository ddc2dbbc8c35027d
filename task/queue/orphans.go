package queue

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// orphanSet has an [orphanMark] for each key whose records and blobs may belong to no task in the index:
// the key of a task that is being submitted with files, or of one that is being removed.
const orphanSet = "tasks/loose"

// An orphanMark says which replica is at work on a key. If that replica goes, another one cleans up after it.
type orphanMark struct {
	Replica shelf.ReplicaID `json:"holder"`
	Since   time.Time       `json:"since"`
}

// markOrphan notes that this replica is about to leave data under a key without a task, for a while.
func (m *Manager) markOrphan(ctx context.Context, key string) error {
	mark, err := json.Marshal(orphanMark{Replica: m.store.Self(), Since: m.store.Now()})
	if err != nil {
		return err
	}
	return m.writeOrphanMark(ctx, key, mark)
}

// writeOrphanMark stores a key's mark, or deletes it if mark is nil.
func (m *Manager) writeOrphanMark(ctx context.Context, key string, mark []byte) error {
	for {
		_, revision, err := m.store.Records(ctx, orphanSet, 0)
		if err != nil {
			return err
		}
		if err := m.store.Swap(ctx, orphanSet, revision, map[string][]byte{key: mark}); !errors.Is(err, shelf.ErrStale) {
			return err
		}
	}
}

// deleteIfOrphan deletes what is stored under a key, unless a task has that key. Then it removes the key's mark.
func (m *Manager) deleteIfOrphan(ctx context.Context, key string) error {
	owned := false
	err := m.withIndex(ctx, func() error {
		for _, r := range m.tasks {
			if r.Key == key {
				owned = true
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !owned {
		if err := m.recordsOf(key).deleteAll(ctx); err != nil {
			return err
		}
	}
	return m.writeOrphanMark(ctx, key, nil)
}

// sweepOrphans cleans up after the replicas that have gone and left marks. What fails waits for the next sweep.
func (m *Manager) sweepOrphans(ctx context.Context) {
	marks, _, _ := m.store.Records(ctx, orphanSet, 0)
	for key, data := range marks {
		var mark orphanMark
		if err := json.Unmarshal(data, &mark); err != nil {
			continue
		}
		if m.store.Gone(mark.Replica, mark.Since) {
			_ = m.deleteIfOrphan(ctx, key)
		}
	}
}
