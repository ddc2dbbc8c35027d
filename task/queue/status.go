package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task/runner"
)

// Status describes a task in a list.
type Status struct {
	ID       string `json:"id"`
	State    State  `json:"state"`
	Priority int    `json:"priority"`
	Place    int    `json:"place,omitempty"` // in the queue, from 1
	Round    int    `json:"round"`           // the last that has finished
	Rounds   int    `json:"rounds"`
	Restarts int    `json:"restarts"`
	Error    string `json:"error,omitempty"`

	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
}

// Task describes one task in full.
type Task struct {
	Status
	Needs    []Quantity       `json:"needs"`
	Waiting  string           `json:"waiting,omitempty"`  // why it is still queued
	Progress *runner.Snapshot `json:"progress,omitempty"` // of the round that is running
	Result   *runner.Result   `json:"result,omitempty"`   // so far
}

// A Quantity is so many cores, bytes, cards or phones.
type Quantity struct {
	ResourceName
	Amount float64 `json:"amount"`
}

// status needs mu held.
func (m *Manager) status(r *record) Status {
	s := Status{
		ID: r.ID, State: r.State, Priority: r.Priority, Round: r.Round, Rounds: r.Rounds, Restarts: max(r.Attempt-1, 0),
		Error: r.Error, Submitted: r.Submitted, Started: r.Started, Ended: r.Ended,
	}
	if r.State == Queued {
		s.Place = m.queue.Place(r.request())
	}
	return s
}

// Tasks lists the tasks in the order of submission: all, or those in the given states.
func (m *Manager) Tasks(ctx context.Context, states ...State) ([]Status, error) {
	var records []*record
	all := []Status{}
	err := m.locked(ctx, func() error {
		for _, r := range m.tasks {
			if len(states) == 0 || slices.Contains(states, r.State) {
				records = append(records, r)
			}
		}
		slices.SortFunc(records, func(a, b *record) int { return cmp.Compare(a.Serial, b.Serial) })
		for _, r := range records {
			all = append(all, m.status(r))
		}
		return nil
	})
	for i, r := range records {
		if r.Holder != 0 && err == nil {
			var v view
			v, err = m.look(ctx, r)
			all[i].Round = max(r.Round, v.round)
		}
	}
	return all, err
}

// Task describes one task.
func (m *Manager) Task(ctx context.Context, id string) (Task, error) {
	t, v, _, err := m.describe(ctx, id)
	if err != nil {
		return t, err
	}
	t.Round = max(t.Round, v.round)
	t.Progress, t.Result, err = v.details()
	return t, err
}

func (m *Manager) describe(ctx context.Context, id string) (t Task, v view, r record, err error) {
	err = m.locked(ctx, func() (err error) {
		if r, err = m.find(id); err != nil {
			return err
		}
		if t = (Task{Status: m.status(&r), Needs: []Quantity{}}); r.State == Queued {
			r.Need = m.requestOf(&r).Need
			t.Waiting = m.whyWaiting(&r)
		}
		return nil
	})
	if err != nil {
		return t, v, r, err
	}
	for _, resource := range r.Need.Resources() {
		t.Needs = append(t.Needs, Quantity{nameOf(resource), resource.Kind.Units(r.Need[resource])})
	}
	v, err = m.look(ctx, &r)
	return t, v, r, err
}

func (m *Manager) whyWaiting(r *record) string {
	if err := m.pool.Capacity().Lacks(r.Need); err != nil {
		return fmt.Sprint("the pool has too little ", err)
	}
	if err := m.pool.Free().Lacks(r.Need); err != nil && r.Slack.Count > 0 {
		return fmt.Sprint("other tasks have frozen ", err, "; a grade without bundles takes all there is, so give bundles to tasks that should run side by side")
	} else if err != nil {
		return fmt.Sprint("other tasks have frozen ", err)
	}
	if m.awaitsTakeover() {
		return "the server has just started, and keeps room for the tasks that were running"
	}
	return fmt.Sprintf("room is kept for a task that has been passed %d times", alloc.Patience)
}

// Log returns a task's log from a line on, or from the first that it still has.
func (m *Manager) Log(ctx context.Context, id string, from int) (Log, error) {
	t, v, _, err := m.describe(ctx, id)
	if err != nil {
		return Log{}, err
	}
	log := v.log()
	skip := min(max(from-(log.Next-len(log.Lines)), 0), len(log.Lines))
	return Log{Lines: append([]string{}, log.Lines[skip:]...), Next: log.Next, Ended: t.State.Ended()}, nil
}

// Source returns a task's file as it was submitted.
func (m *Manager) Source(ctx context.Context, id string) ([]byte, error) {
	_, _, r, err := m.describe(ctx, id)
	if err != nil {
		return nil, err
	}
	s, err := locker{m.store, r.Key}.source(ctx)
	return s.Text, err
}

// Model returns the global model as of a task's last finished round.
func (m *Manager) Model(ctx context.Context, id string) ([]byte, error) {
	_, _, r, err := m.describe(ctx, id)
	if err != nil {
		return nil, err
	}
	saved, err := locker{m.store, r.Key}.read(ctx, checkpointSet)
	if err == nil && len(saved["model"]) == 0 {
		err = fmt.Errorf("a model of task %s: %w", id, ErrNotFound)
	}
	return saved["model"], err
}
