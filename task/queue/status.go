package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/runner"
)

// Status describes a task in a list.
type Status struct {
	ID       string `json:"id"`
	State    State  `json:"state"`
	Priority int    `json:"priority"`
	// Place is a queued task's position in the queue, counted from 1.
	Place int `json:"place,omitempty"`
	// WaitsFor names the running tasks that hold what a queued task lacks.
	WaitsFor []string `json:"waits_for,omitempty"`
	// Holds is what a running task has frozen.
	Holds []Quantity `json:"holds,omitempty"`
	// Round is the last round that has finished.
	Round    int    `json:"round"`
	Rounds   int    `json:"rounds"`
	Restarts int    `json:"restarts"`
	Error    string `json:"error,omitempty"`
	// Outcome is the line that opens the task's report. A list has it only for tasks that have run and ended.
	Outcome *dashboards.Outcome `json:"outcome,omitempty"`

	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	// Seconds is how long the task has run, without its waits in the queue and its server's downtime.
	Seconds float64 `json:"seconds"`
	// ETag is the same for as long as the task exists, and differs for a later task with the same id.
	ETag string `json:"etag"`
}

// Task describes one task in full.
type Task struct {
	Status
	Needs []Quantity `json:"needs"`
	// Waiting says why a queued task has not started.
	Waiting string `json:"waiting,omitempty"`
	// Progress says how the present round of a running task is going.
	Progress *runner.Snapshot `json:"progress,omitempty"`
	// Result is the result so far. It may be shared, so it must not be changed.
	Result *runner.Result `json:"result,omitempty"`
}

// A Quantity is a number of cores, bytes, cards or phones.
type Quantity struct {
	ResourceName
	Amount float64 `json:"amount"`
}

func quantitiesOf(amounts alloc.Amounts) []Quantity {
	all := []Quantity{}
	for _, resource := range amounts.Resources() {
		all = append(all, Quantity{ResourceName: nameOf(resource), Amount: resource.Kind.Units(amounts[resource])})
	}
	return all
}

// status describes a task as users see it. The caller holds m.mu.
func (m *Manager) status(r *record) Status {
	s := Status{
		ID:        r.ID,
		ETag:      r.etag(),
		State:     r.State,
		Priority:  r.Priority,
		Round:     r.Round,
		Rounds:    r.Rounds,
		Restarts:  max(r.Attempt-1, 0),
		Error:     r.Error,
		Outcome:   r.Outcome,
		Submitted: r.Submitted,
		Started:   r.Started,
		Ended:     r.Ended,
		Seconds:   r.runTime(m.store.Now()).Seconds(),
	}
	if r.State == Queued {
		s.Place = m.queue.Place(r.request())
		s.WaitsFor = m.blockers(m.trimmedRequest(r).Need)
	}
	if r.Replica != 0 {
		s.Holds = quantitiesOf(r.Need)
	}
	return s
}

// maxBlockers bounds the tasks that a queued task's status names, since a list repeats them for each.
const maxBlockers = 10

// blockers returns the first ids of the tasks that hold a resource of which too little is free for a need.
// The caller holds m.mu.
func (m *Manager) blockers(need alloc.Amounts) (ids []string) {
	free := m.pool.Free()
	for resource, amount := range need {
		if amount <= free[resource] {
			continue
		}
		for _, holder := range m.holders(resource) {
			ids = append(ids, holder.Task)
		}
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	return ids[:min(len(ids), maxBlockers)]
}

// Tasks lists the tasks in the order of submission: all tasks, or only those in the given states.
func (m *Manager) Tasks(ctx context.Context, states ...State) ([]Status, error) {
	var records []*record
	all := []Status{}
	err := m.withIndex(ctx, func() error {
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
	if err != nil {
		return all, err
	}
	for i, r := range records {
		if r.Replica == 0 {
			continue // The record lags behind only while the task runs.
		}
		v, err := m.viewOf(ctx, r)
		if err != nil {
			return all, err
		}
		all[i].Round = max(r.Round, v.lastRound())
	}
	return all, nil
}

// Task describes one task.
func (m *Manager) Task(ctx context.Context, id string) (Task, error) {
	var t Task
	var r record
	err := m.withIndex(ctx, func() (err error) {
		if r, err = m.find(id); err != nil {
			return err
		}
		t = Task{Status: m.status(&r)}
		if r.State == Queued {
			r.Need = m.trimmedRequest(&r).Need
			t.Waiting = m.whyWaiting(&r)
		}
		return nil
	})
	if err != nil {
		return t, err
	}
	t.Needs = quantitiesOf(r.Need)

	v, err := m.viewOf(ctx, &r)
	if err != nil {
		return t, err
	}
	t.Round = max(t.Round, v.lastRound())
	if r.Replica != 0 { // An attempt that crashed leaves its last progress in the store.
		if t.Progress, err = v.progress(); err != nil {
			return t, err
		}
	}
	t.Result, err = v.resultSoFar()
	t.Outcome = r.outcome(t.Result)
	return t, err
}

// whyWaiting says why a queued task has not started. The caller holds m.mu.
func (m *Manager) whyWaiting(r *record) string {
	if err := m.pool.Capacity().Lacks(r.Need); err != nil {
		return fmt.Sprint("the pool has too little ", err)
	}
	if err := m.pool.Free().Lacks(r.Need); err != nil {
		reason := fmt.Sprint("other tasks have frozen ", err)
		if ids := m.blockers(r.Need); len(ids) > 0 {
			reason += " (held by " + strings.Join(ids, ", ") + ")"
		}
		if r.Slack.Count > 0 {
			reason += "; a grade without bundles takes all there is, so give bundles to tasks that should run side by side"
		}
		return reason
	}
	if m.awaitsTakeover() {
		return "the server has just started, and keeps room for the tasks that were running"
	}
	return fmt.Sprintf("room is kept for a task that has been passed %d times", alloc.Patience)
}

// lookUp returns a copy of a task's present record.
func (m *Manager) lookUp(ctx context.Context, id string) (record, error) {
	var r record
	err := m.withIndex(ctx, func() (err error) {
		r, err = m.find(id)
		return err
	})
	return r, err
}

// Log returns a task's log from the line numbered from, or from the first line that is still kept.
func (m *Manager) Log(ctx context.Context, id string, from int) (Log, error) {
	r, err := m.lookUp(ctx, id)
	if err != nil {
		return Log{}, err
	}
	v, err := m.viewOf(ctx, &r)
	if err != nil {
		return Log{}, err
	}
	log := v.log()
	firstKept := log.Next - len(log.Lines)
	skip := min(max(from-firstKept, 0), len(log.Lines))
	return Log{Lines: append([]string{}, log.Lines[skip:]...), Next: log.Next, Ended: r.State.Ended(), ETag: r.etag()}, nil
}

// Source returns a task's file as it was submitted.
func (m *Manager) Source(ctx context.Context, id string) ([]byte, error) {
	r, err := m.lookUp(ctx, id)
	if err != nil {
		return nil, err
	}
	s, err := m.recordsOf(r.Key).source(ctx)
	return s.Text, err
}

// Model returns the global model as of a task's last stored round, as JSON.
func (m *Manager) Model(ctx context.Context, id string) ([]byte, error) {
	r, err := m.lookUp(ctx, id)
	if err != nil {
		return nil, err
	}
	model, err := m.recordsOf(r.Key).latestModel(ctx)
	if err == nil && len(model) == 0 {
		return nil, fmt.Errorf("a model of task %s: %w", id, ErrNotFound)
	}
	return model, err
}
