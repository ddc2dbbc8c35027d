package runner

import (
	"context"
	"slices"
	"sync"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/sim/fleet"
)

// A Snapshot says how the present round is going.
type Snapshot struct {
	Round      int             `json:"round"`
	Stage      string          `json:"stage"`
	Grades     []GradeProgress `json:"grades"`
	Allocation *Allocation     `json:"allocation"`
	// Flow is the task's own, since the run began or was last resumed. The virtual clock has none to show.
	Flow *dispatcher.Counts `json:"flow,omitempty"`
}

// GradeProgress counts a grade's devices in a round.
type GradeProgress struct {
	Grade   string `json:"grade"`
	Devices int    `json:"devices"`
	Done    int    `json:"done"` // with those that failed
	Failed  int    `json:"failed"`
}

type watch struct {
	mu  sync.Mutex
	now Snapshot

	asking sync.Mutex
	link   *realLink // nil once it is about to close
}

func (r *Runner) startWatch() {
	if r.options.Started == nil {
		return
	}
	w := &watch{now: Snapshot{Round: min(len(r.result.Rounds)+1, r.task.Rounds), Stage: Playing, Allocation: r.result.Allocation}}
	for _, g := range r.fleet.Grades {
		w.now.Grades = append(w.now.Grades, GradeProgress{Grade: g.Name, Devices: fleet.Sampled(r.task.Sample, g.Devices)})
	}
	w.link, _ = r.link.(*realLink)
	r.Defer(func() {
		w.asking.Lock()
		defer w.asking.Unlock()
		w.link = nil
	})
	r.watch, r.fleet.Reported = w, w.count
	r.options.Started(r)
}

// enter does nothing on a nil watch.
func (w *watch) enter(round int, stage string) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance(round)
	w.now.Stage = stage
}

func (w *watch) advance(round int) {
	if round > w.now.Round {
		w.now.Round, w.now.Stage = round, Playing
		for i := range w.now.Grades {
			w.now.Grades[i].Done, w.now.Grades[i].Failed = 0, 0
		}
	}
}

func (w *watch) count(round, grade int, failed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance(round)
	if w.now.Grades[grade].Done++; failed {
		w.now.Grades[grade].Failed++
	}
}

// Snapshot may be called from any goroutine, once [Options.Started] has been.
func (r *Runner) Snapshot() Snapshot {
	w := r.watch
	w.mu.Lock()
	now := w.now
	now.Grades = slices.Clone(now.Grades)
	w.mu.Unlock()

	w.asking.Lock()
	defer w.asking.Unlock()
	if w.link != nil {
		if status, err := w.link.status(context.Background()); err == nil {
			now.Flow = &status.Counts
		}
	}
	return now
}

// ResultAt returns the result as it stood at one of the run's checkpoints, with the phones' samples
// until now. It is for [Options.Finished], or for when the run has ended.
func (r *Runner) ResultAt(c Checkpoint) *Result {
	result := newResult(r.task, r.strategy, r.data, c.Rounds)
	result.Allocation, result.Phones = r.result.Allocation, r.phoneUses()
	return result
}
