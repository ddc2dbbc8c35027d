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
	// Flow counts the task's messages since the run began or was last resumed. It is nil on the virtual clock.
	Flow *dispatcher.Counts `json:"flow,omitempty"`
}

// GradeProgress counts a grade's devices in a round.
type GradeProgress struct {
	Grade   string `json:"grade"`
	Devices int    `json:"devices"`
	// Done includes the devices that failed.
	Done   int `json:"done"`
	Failed int `json:"failed"`
}

// A tracker keeps a run's [Snapshot] up to date. It is safe for concurrent use.
type tracker struct {
	mu       sync.Mutex
	snapshot Snapshot

	// pipelineMu is held while the pipeline is asked for its counts, so that the run cannot close it meanwhile.
	pipelineMu sync.Mutex
	// pipeline is nil once the run is ending. It is also nil on the virtual clock, which only the run may touch.
	pipeline *realPipeline
}

func (r *Runner) startTracker() {
	t := &tracker{snapshot: Snapshot{
		Round:      min(len(r.result.Rounds)+1, r.task.Rounds),
		Stage:      Playing,
		Allocation: r.result.Allocation,
	}}
	for _, g := range r.fleet.Grades {
		t.snapshot.Grades = append(t.snapshot.Grades, GradeProgress{Grade: g.Name, Devices: fleet.Sampled(r.task.Sample, g.Devices)})
	}
	t.pipeline, _ = r.pipeline.(*realPipeline)
	r.Defer(func() {
		t.pipelineMu.Lock()
		defer t.pipelineMu.Unlock()
		t.pipeline = nil
	})
	r.tracker = t
	r.fleet.Reported = t.countDevice
}

func (t *tracker) enterStage(round int, stage string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.enterRound(round)
	t.snapshot.Stage = stage
}

// enterRound starts the counts again if round is a new one. The caller holds mu.
func (t *tracker) enterRound(round int) {
	if round <= t.snapshot.Round {
		return
	}
	t.snapshot.Round = round
	t.snapshot.Stage = Playing
	for i := range t.snapshot.Grades {
		t.snapshot.Grades[i].Done = 0
		t.snapshot.Grades[i].Failed = 0
	}
}

func (t *tracker) countDevice(round, grade int, failed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.enterRound(round)
	t.snapshot.Grades[grade].Done++
	if failed {
		t.snapshot.Grades[grade].Failed++
	}
}

// Snapshot says how the present round is going. Any goroutine may call it, once [Options.Started] has been called.
func (r *Runner) Snapshot() Snapshot {
	t := r.tracker
	t.mu.Lock()
	snapshot := t.snapshot
	snapshot.Grades = slices.Clone(snapshot.Grades)
	t.mu.Unlock()

	t.pipelineMu.Lock()
	defer t.pipelineMu.Unlock()
	if t.pipeline != nil {
		if status, err := t.pipeline.status(context.Background()); err == nil {
			snapshot.Flow = &status.Counts
		}
	}
	return snapshot
}
