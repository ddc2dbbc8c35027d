package queue

import (
	"context"
	"io"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/runner"
)

// A Runner decides where a task runs: [InProcess] runs it in this process, and [Isolated] in a process of its own.
type Runner interface {
	// Allocate says how a task's devices would be split. Its job has only Source, Granted and Memory.
	Allocate(ctx context.Context, job Job) (*runner.Allocation, error)
	// Run runs a task until the task or ctx ends. It may return the result so far together with an error.
	Run(ctx context.Context, job Job) (*runner.Result, error)
}

// A Source is a task file as it was submitted.
type Source struct {
	// Name is what errors call the file.
	Name string `json:"name"`
	Text []byte `json:"text"`
	// Dir is the folder in which the task's relative paths begin.
	Dir string `json:"dir"`
	// ID, if set, replaces the id in the file.
	ID string `json:"id,omitempty"`
}

func (s Source) parse() (*task.Task, error) {
	t, err := task.Parse(s.Name, s.Text, s.Dir)
	if err != nil || s.ID == "" {
		return t, err
	}
	t.ID = s.ID
	return t, t.Check()
}

// A Job is what a [Runner] gets for one attempt at a task.
type Job struct {
	Source
	// RunID is the same for every attempt, and new for every submission.
	RunID string
	// Granted is what the pool has frozen for the task.
	Granted alloc.Amounts
	// Memory is the number of bytes that the task itself may use on this machine.
	Memory int64
	// From is the checkpoint to go on from. It is zero if no round has been stored.
	From Checkpoint
	// Log takes the task's log, one line in each call.
	Log io.Writer
	// Scratch is a folder that is removed after the attempt, also after a crash.
	Scratch string
	// Save stores a checkpoint, and is done with its ModelFile when it returns. If it fails, the attempt's context has ended.
	Save func(Checkpoint)
	// Watch takes a function that says how the round is going. That function may be called from any goroutine.
	Watch func(progress func() runner.Snapshot)
}

// A Checkpoint is all that a task needs to go on after a round.
type Checkpoint struct {
	// Round is the last round that has finished.
	Round int
	// Result is the result as of that round. Nobody changes it afterwards.
	Result *runner.Result
	// ModelFile is a file in the job's scratch folder that holds the model as JSON. A model can take hundreds of
	// megabytes, so the server streams it between this file and the store, and never decodes it.
	ModelFile string
}
