package runner

import (
	"context"
	"slices"
	"sync"

	"github.com/simdc/deviceflow/dispatcher"
)

// A Snapshot says how the present round is going.
type Snapshot struct {
	Round      int             `json:"round"`
	Stage      string          `json:"stage"`
	Grades     []GradeProgress `json:"grades"`
	Allocation *Allocation     `json:"allocation"`
	// Flow counts the task's messages since the run began or was last resumed. It is nil on the virtual clock.
	Flow *dispatcher.Counts `json:"flow,omitempty"`
}

// A tracker has what other goroutines may read of a run, beside its progress.
type tracker struct {
	// firstRound is the round that the run begins with.
	firstRound int
	allocation *Allocation

	// mu is held while the pipeline is asked for its counts, so that the run cannot close it meanwhile.
	mu sync.Mutex
	// pipeline is nil once the run is ending. It is also nil on the virtual clock, which only the run may touch.
	pipeline *realPipeline
}

func (r *Runner) startTracker() {
	t := &tracker{firstRound: min(len(r.result.Rounds)+1, r.task.Rounds), allocation: r.result.Allocation}
	t.pipeline, _ = r.pipeline.(*realPipeline)
	r.Defer(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.pipeline = nil
	})
	r.tracker = t
}

// Snapshot says how the present round is going. Any goroutine may call it, once [Options.Started] has been called.
func (r *Runner) Snapshot() Snapshot {
	t, p := r.tracker, r.progress
	p.mu.Lock()
	snapshot := Snapshot{Round: max(p.round, t.firstRound), Stage: p.stage, Grades: slices.Clone(p.grades), Allocation: t.allocation}
	p.mu.Unlock()

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pipeline != nil {
		if status, err := t.pipeline.status(context.Background()); err == nil {
			snapshot.Flow = &status.Counts
		}
	}
	return snapshot
}
