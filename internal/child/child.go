// Package child runs other programs, and leaves nothing of them behind.
//
// A program gets a process group of its own, and the whole group ends when the program does,
// or on Linux when this process is killed.
// Only a descendant that leaves the group on purpose, as a daemon does, outlives it.
package child

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

// DefaultMaxOutput bounds an answer, or all that [Run] collects, in bytes.
const DefaultMaxOutput = 64 << 20

// grace is how long a program's output may stay open after its end, which a daemon can cause.
const grace = time.Second

// A Command says what to run. No shell reads it.
type Command struct {
	// Args is the program and its arguments. A relative path with a folder in it starts from Dir.
	Args []string
	// Path, if set, is the file to run. Args[0] is then only the name that the program is given.
	Path string
	Dir  string
	// Env holds NAME=value pairs, which add to this process's own. Its credentials are not inherited.
	Env []string
	// MaxOutput replaces DefaultMaxOutput.
	MaxOutput int
	// Stderr, if set, also gets the error output as it comes. Its errors are ignored.
	Stderr io.Writer
}

// A Process is a started program. Its owner must call [Process.Stop] or [Process.Close].
// These two may be called at any time; the other methods are for one goroutine at a time.
type Process struct {
	name      string
	maxOutput int
	cmd       *exec.Cmd
	stdin     io.WriteCloser
	stdout    *os.File
	lines     *bufio.Reader
	line      []byte // reused for each question, and each long answer
	stderr    tail

	exited chan struct{} // closed when the group is gone and stderr is complete
	exit   error         // the result of waiting for the program; valid once exited is closed

	mu sync.Mutex
	// reaped is set once the program has been waited for. Its process id may then belong to another process.
	reaped bool
	// cause is why this side ended the program.
	cause error
}

// Start starts a program, with pipes to its standard input and output.
func Start(c Command) (*Process, error) {
	if len(c.Args) == 0 {
		return nil, errors.New("no program is named")
	}
	p := &Process{
		name:      c.Args[0],
		maxOutput: cmp.Or(c.MaxOutput, DefaultMaxOutput),
		cmd:       exec.Command(cmp.Or(c.Path, c.Args[0]), c.Args[1:]...),
		stderr:    tail{also: c.Stderr},
		exited:    make(chan struct{}),
	}
	p.cmd.Args[0] = c.Args[0]
	p.cmd.Dir = c.Dir
	p.cmd.Env = append(withoutSecrets(p.cmd.Environ()), c.Env...)
	p.cmd.SysProcAttr = ownGroup()
	started := make(chan error)
	go func() {
		// Linux signals the program when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		stderr, err := p.launch()
		if err != nil {
			started <- err
			return
		}
		release := killWithParent(p.Pid())
		close(started)
		p.watch(stderr)
		release()
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	return p, nil
}

// launch starts the program, and returns its error output. It makes the output pipes itself,
// since those of os/exec would keep Wait waiting for descendants.
func (p *Process) launch() (stderr *os.File, err error) {
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirStdout.Close()
	stderr, theirStderr, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	defer theirStderr.Close()
	p.cmd.Stdout, p.cmd.Stderr = theirStdout, theirStderr
	p.stdin, err = p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close(), stderr.Close())
	}
	p.stdout = stdout
	p.lines = bufio.NewReaderSize(stdout, 64<<10)
	return stderr, nil
}

// watch collects the error output until the program ends, and then kills the rest of its group.
func (p *Process) watch(stderr *os.File) {
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(&p.stderr, stderr) })
	p.exit = p.cmd.Wait()

	p.mu.Lock()
	killGroup(p.cmd.Process)
	p.reaped = true
	p.mu.Unlock()

	_ = stderr.SetReadDeadline(time.Now().Add(grace))
	copying.Wait()
	_ = stderr.Close()
}

// end kills the group and wakes whoever reads from it. The first cause is kept.
func (p *Process) end(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause == nil {
		p.cause = cause
	}
	if !p.reaped {
		killGroup(p.cmd.Process)
	}
	_ = p.stdout.Close()
}

// Stop ends the program and its descendants at once, and waits for the program. It is safe to repeat.
func (p *Process) Stop() {
	p.end(ErrStopped)
	<-p.exited
}

// Close closes the program's input, gives it a second to finish by itself, and stops it.
func (p *Process) Close() {
	_ = p.stdin.Close()
	p.await()
	p.Stop()
}

// await waits for the program to end, for up to grace, and reports whether it did.
func (p *Process) await() bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(grace):
		return false
	}
}

// Pid returns the program's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stderr returns the last few kilobytes of the program's error output.
func (p *Process) Stderr() string { return p.stderr.String() }

// fail ends the program and says what went wrong: what ended it from this side, or else cause.
func (p *Process) fail(cause error) error {
	p.end(cause)
	<-p.exited
	return &Error{Program: p.name, Err: p.cause, Stderr: p.Stderr()}
}
