package queue

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// looseSet names lockers that may have no task: those being filled, and those being emptied.
const looseSet = "tasks/loose"

// A looseNote says who is at work on a locker that may have no task.
type looseNote struct {
	Holder shelf.ReplicaID `json:"holder"`
	Since  time.Time       `json:"since"`
}

// markLoose stores a note on a locker, or with nil deletes it.
func (m *Manager) markLoose(ctx context.Context, key string, note *looseNote) error {
	var data []byte
	if note != nil {
		data, _ = json.Marshal(note) // it has nothing that JSON refuses
	}
	for {
		_, revision, err := m.store.Records(ctx, looseSet, 0)
		if err == nil {
			err = m.store.Swap(ctx, looseSet, revision, map[string][]byte{key: data})
		}
		if !errors.Is(err, shelf.ErrStale) {
			return err
		}
	}
}

// settle empties a loose locker unless a task has it.
func (m *Manager) settle(ctx context.Context, key string) error {
	owned := false
	err := m.locked(ctx, func() error {
		for _, r := range m.tasks {
			owned = owned || r.Key == key
		}
		return nil
	})
	if err == nil && !owned {
		err = locker{m.store, key}.empty(ctx)
	}
	if err != nil {
		return err
	}
	return m.markLoose(ctx, key, nil)
}

// sweep settles the lockers that crashes have left loose. What fails waits for the next sweep.
func (m *Manager) sweep(ctx context.Context) {
	notes, _, _ := m.store.Records(ctx, looseSet, 0)
	for key, data := range notes {
		var note looseNote
		if json.Unmarshal(data, &note) == nil && m.store.Gone(note.Holder, note.Since) {
			_ = m.settle(ctx, key)
		}
	}
}
