package queue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"runtime/debug"
	"time"

	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/task/runner"
)

// ProcessCommand is the argument with which [Isolated] starts this program. It must lead to [RunProcess].
const ProcessCommand = "task-process"

// reportInterval is how often a task's process sends its progress, and so how soon it learns that it should stop.
const reportInterval = 50 * time.Millisecond

// RunProcess is the whole life of a task's process. It gets its work from the server at the other end of in and
// out, and stops early if ctx ends or the server goes. The task's own error goes to the server, and is not returned.
func RunProcess(ctx context.Context, in io.ReadCloser, out io.Writer) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	server := &supervisorClient{stop: stop, client: rpc.NewClient(struct {
		io.ReadCloser
		io.Writer
	}{in, out})}
	var work Assignment
	if err := server.call("Begin", None{}, &work); err != nil {
		return fmt.Errorf("get a task from the server: %w", err)
	}
	limitMemory(work.MemoryLimit)
	completion, err := server.perform(working, work)
	if err != nil && ctx.Err() != nil {
		return errors.New("a signal stopped it") // Without a completion, the server runs the task again.
	}
	completion.setError(err)
	return server.call("Complete", completion, &None{})
}

// limitMemory makes Go collect garbage well before this process has the bytes at which the server would kill it.
// It also asks Linux to kill this process and its programs, and not the server, when memory runs out.
func limitMemory(limit int64) {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), limit/5*4))
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // Other systems have no such file.
}

// A supervisorClient makes a process's calls to its [supervisor]. It is safe for concurrent use.
type supervisorClient struct {
	client *rpc.Client
	// stop ends the work.
	stop context.CancelFunc
}

// call calls a method of the supervisor. It ends the work if the server has gone, so most callers can ignore its error.
func (c *supervisorClient) call(method string, argument, reply any) error {
	err := c.client.Call(serviceName+"."+method, argument, reply)
	if err != nil {
		c.stop()
	}
	return err
}

// callOrStop makes a call whose reply says whether the work should stop.
func (c *supervisorClient) callOrStop(method string, argument any) {
	var stop bool
	if err := c.call(method, argument, &stop); err == nil && stop {
		c.stop()
	}
}

// perform does the work in this process. The completion that it returns lacks the error.
func (c *supervisorClient) perform(ctx context.Context, work Assignment) (Completion, error) {
	var local InProcess
	if work.Phones != nil {
		local.Phones = runner.PhonesFrom(func() (*phones.Cluster, error) { return phones.NewRemote(*work.Phones, c) })
	}
	watched := make(chan func() runner.Snapshot, 1)
	go c.report(ctx, watched) // This goroutine ends with ctx, or with the process.
	job := Job{
		Source:  work.Source,
		RunID:   work.RunID,
		Granted: work.Granted,
		From:    work.From.Value,
		Scratch: work.Scratch,
		Log:     c,
		Save:    func(checkpoint Checkpoint) { c.callOrStop("Save", ViaJSON[Checkpoint]{checkpoint}) },
		Watch:   func(progress func() runner.Snapshot) { watched <- progress },
	}
	var completion Completion
	var err error
	if work.AllocateOnly {
		completion.Allocation.Value, err = local.Allocate(ctx, job)
	} else {
		completion.Result.Value, err = local.Run(ctx, job)
	}
	return completion, err
}

// report calls the server until ctx ends. Each call carries the round's progress, once watched has
// delivered the function that gives it.
func (c *supervisorClient) report(ctx context.Context, watched <-chan func() runner.Snapshot) {
	var progress func() runner.Snapshot
	tick := time.Tick(reportInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case progress = <-watched:
		case <-tick:
		}
		var snapshot ViaJSON[*runner.Snapshot]
		if progress != nil {
			snapshot.Value = new(progress())
		}
		c.callOrStop("Report", snapshot)
	}
}

// Write sends one line of the task's log.
func (c *supervisorClient) Write(line []byte) (int, error) {
	return len(line), c.call("Log", line, &None{})
}

// Reserve implements [phones.Allocator].
func (c *supervisorClient) Reserve(request phones.Request) (phones.Phone, bool) {
	var reservation Reservation
	err := c.call("ReservePhone", request, &reservation)
	return reservation.Phone, err == nil && reservation.Found
}

// Release implements [phones.Allocator].
func (c *supervisorClient) Release(id, fault string) {
	_ = c.call("ReleasePhone", PhoneRelease{id, fault}, &None{})
}

// Observe implements [phones.Allocator].
func (c *supervisorClient) Observe(subject meter.Subject, sample meter.Sample) {
	_ = c.call("ObservePhone", PhoneSample{subject, sample}, &None{})
}
