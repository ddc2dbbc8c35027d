package queue

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/rpc"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/ray"
	"github.com/simdc/deviceflow/task/runner"
)

const (
	// memoryMargin is what a task's process may use beyond the task's memory, in bytes. It covers the program
	// itself, and the buffers of the task's own proxy or the bodies that its virtual clock keeps in memory.
	memoryMargin = 512 << 20
	// memoryInterval is how often the server measures a task's process.
	memoryInterval = 100 * time.Millisecond
	// stopTimeout is how long a task's process has to store its round and give up its phones and Ray jobs.
	stopTimeout = 15 * time.Second
	// maxCrashReport is how much of a process's error output is kept, in bytes. Go says the cause first.
	maxCrashReport = 2000
)

// Isolated is the [Runner] of a server. It runs each task and each trial in a process of its own, so that no task
// can take the server down. That process is this program, with the command [ProcessCommand].
type Isolated struct {
	Phones *phones.Cluster // may be nil
}

// Allocate implements [Runner].
func (r Isolated) Allocate(ctx context.Context, job Job) (*runner.Allocation, error) {
	job.Log = io.Discard
	job.Save = func(Checkpoint) {}
	job.Watch = func(func() runner.Snapshot) {}
	completion, err := r.supervise(ctx, job, Assignment{AllocateOnly: true})
	if err != nil {
		return nil, err
	}
	return completion.Allocation.Value, completion.err()
}

// Run implements [Runner].
func (r Isolated) Run(ctx context.Context, job Job) (*runner.Result, error) {
	work := Assignment{RunID: job.RunID, From: ViaJSON[Checkpoint]{job.From}, Scratch: job.Scratch}
	completion, err := r.supervise(ctx, job, work)
	if err != nil {
		return nil, err
	}
	return completion.Result.Value, completion.err()
}

// supervise fills in the rest of an assignment from its job, starts a process for it, and answers the process's calls
// until it has ended. It returns an error only if the process did not report a completion.
func (r Isolated) supervise(ctx context.Context, job Job, work Assignment) (*Completion, error) {
	work.Source = job.Source
	work.Granted = job.Granted
	work.MemoryLimit = job.Memory + memoryMargin
	if r.Phones != nil {
		work.Phones = new(r.Phones.Config())
	}
	s := &supervisor{ctx: ctx, job: job, work: work, phones: r.Phones, reserved: map[string]bool{}}
	defer s.reclaimPhones()
	server := rpc.NewServer()
	if err := server.RegisterName(serviceName, s); err != nil {
		return nil, err
	}
	var report crashReport
	p, err := startProcess(&report)
	if err != nil {
		return nil, retryableError{err}
	}

	var guarding sync.WaitGroup
	var killed error
	ended := make(chan struct{})
	guarding.Go(func() { killed = guard(ctx, p, work.MemoryLimit, ended) })
	server.ServeConn(p.Stream())
	close(ended)
	guarding.Wait()
	p.Close()

	switch {
	case s.completion != nil:
		return s.completion, nil
	case killed != nil:
		return nil, killed
	}
	return nil, retryableError{report.explain(p.ExitStatus(), job.Log)}
}

// startProcess starts this program again, as a task's process.
func startProcess(stderr io.Writer) (*child.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program, to start the task's process: %w", err)
	}
	command := child.Command{Args: []string{self, ProcessCommand}, Stderr: stderr}
	if runtime.GOOS == "linux" {
		command.Path = "/proc/self/exe" // This is the running build, even after an upgrade has replaced its file.
	}
	// The process itself calls Ray and S3. The programs that it starts do not inherit these variables.
	for _, name := range append([]string{ray.TokenVariable}, blob.KeyVariables...) {
		if value, ok := os.LookupEnv(name); ok {
			command.Env = append(command.Env, name+"="+value)
		}
	}
	return child.Start(command)
}

// guard kills a process that uses more than limit bytes, or that outlasts ctx by stopTimeout, and says why it did.
// It returns nil once ended is closed.
func guard(ctx context.Context, p *child.Process, limit int64, ended <-chan struct{}) error {
	measured := process.Process{Pid: int32(p.Pid())}
	tick := time.Tick(memoryInterval)
	stopping := ctx.Done()
	var overdue <-chan time.Time
	for {
		select {
		case <-ended:
			return nil
		case <-stopping:
			stopping = nil
			overdue = time.After(stopTimeout)
		case <-overdue:
			p.Stop()
			return context.Cause(ctx)
		case <-tick:
			// A process that cannot be measured has just ended.
			if memory, err := measured.MemoryInfo(); err == nil && int64(memory.RSS) > limit {
				p.Stop()
				return fmt.Errorf("its process used more than its limit of %s of memory; raise bundle.memory",
					alloc.Memory.Format(float64(limit)))
			}
		}
	}
}

// A crashReport keeps the beginning of a process's error output. Read it only after the process has ended.
type crashReport struct{ text []byte }

func (c *crashReport) Write(p []byte) (int, error) {
	room := maxCrashReport - len(c.text)
	c.text = append(c.text, p[:min(len(p), room)]...)
	return len(p), nil
}

// explain writes the report to a task's log, and returns an error that quotes its first line.
func (c *crashReport) explain(exitStatus string, log io.Writer) error {
	text := strings.TrimSpace(strings.ToValidUTF8(string(c.text), ""))
	if text == "" {
		return fmt.Errorf("its process ended early (%s)", exitStatus)
	}
	slog.New(slog.NewTextHandler(log, nil)).Error("the task's process ended early", "says", text)
	first, _, _ := strings.Cut(text, "\n")
	return fmt.Errorf("its process ended early (%s): %s", exitStatus, first)
}
