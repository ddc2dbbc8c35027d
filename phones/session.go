package phones

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/meter"
)

// A LostError says that a phone cannot go on: it was unplugged, hangs, or has no room.
// The work that the phone was given is not done, and another phone could do it.
type LostError struct {
	Phone string
	Err   error
}

func (e *LostError) Error() string { return fmt.Sprintf("phone %s is lost: %v", e.Phone, e.Err) }
func (e *LostError) Unwrap() error { return e.Err }

// A session is the use of one phone, from its reservation until it is given back.
// Its methods are for one goroutine at a time.
type session struct {
	Phone
	cluster *Cluster
	// timeout is how long the phone may be silent before it counts as lost.
	timeout time.Duration
	// dir is the session's folder on the phone.
	dir string
	// control is the shell that answers heartbeats and runs the cleanup scripts.
	control   *adb.Shell
	heartbeat sync.WaitGroup
	// cleanups counts the cleanup scripts that have been named.
	cleanups int
	// pushed maps the name of each file in dir to its local path.
	pushed map[string]string

	// meter is nil unless the phone is measured.
	meter      *meter.Meter
	stageBegan time.Time

	// alive ends when the phone is lost, with a *LostError as its cause, or when the session closes.
	alive context.Context
	end   context.CancelCauseFunc
}

// openSession begins a session on a reserved phone. If that fails, it gives the phone back.
func (c *Cluster) openSession(ctx context.Context, p Phone) (_ *session, err error) {
	s := &session{Phone: p, cluster: c, timeout: time.Duration(c.config.Patience), pushed: map[string]string{}}
	s.alive, s.end = context.WithCancelCause(context.Background())
	if s.control, err = p.adb.Open(controlSetup, controlExit); err != nil {
		c.lender.Release(p.ID, "")
		return nil, err
	}
	if err := s.makeFolder(ctx); err != nil {
		defer s.close()
		return nil, s.markLost(ctx, err)
	}
	s.heartbeat.Go(s.sendHeartbeats)
	return s, nil
}

// makeFolder has the control shell make the session's folder, and sets s.dir.
func (s *session) makeFolder(ctx context.Context) error {
	text, err := s.control.Ask(ctx, s.timeout, "begin")
	if err != nil {
		return err
	}
	answer := child.LastLine(text)
	pid, err := strconv.Atoi(answer)
	if err != nil {
		return errors.New(answer) // The shell has printed why mkdir failed.
	}
	s.dir = folderPrefix + strconv.Itoa(pid)
	return nil
}

// sendHeartbeats pings the phone until it is lost or the session closes.
func (s *session) sendHeartbeats() {
	for sleep(s.alive, s.timeout/5) == nil {
		if s.ping() != nil {
			return
		}
	}
}

// markLost gives up on the phone, and returns a *LostError with the first reason that was ever given.
// If ctx is done, that explains the failure: the phone is kept, and the result is the cause of ctx.
func (s *session) markLost(ctx context.Context, reason error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.end(&LostError{s.ID, reason})
	return context.Cause(s.alive)
}

// ping returns a *LostError unless the phone answers.
func (s *session) ping() error {
	if _, err := s.control.Ask(s.alive, s.timeout, ":"); err != nil {
		return s.markLost(s.alive, err)
	}
	return nil
}

// diagnose finds out whether an error is the fault of the work or of the phone. It returns the error
// unchanged in the first case, and a *LostError in the second.
func (s *session) diagnose(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case strings.Contains(err.Error(), "No space left") || strings.Contains(err.Error(), "INSUFFICIENT_STORAGE"):
		return s.markLost(ctx, fmt.Errorf("its storage is full (%w)", err))
	}
	if lost := s.ping(); lost != nil {
		return lost
	}
	return err
}

// whileAlive returns a context that also ends when the phone is lost, so that nothing waits for a phone that hangs.
func (s *session) whileAlive(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.alive, func() { cancel(context.Cause(s.alive)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// run runs a script in the session's folder. A limit of zero stands for the default of [adb.Phone.Run].
func (s *session) run(ctx context.Context, limit time.Duration, script string) (string, error) {
	text, err := s.adb.Run(ctx, limit, "cd "+s.dir+" && { "+script+"\n}")
	return text, s.diagnose(ctx, err)
}

// push copies a file into the session's folder once. It makes the file executable, since a file from Windows is not.
func (s *session) push(ctx context.Context, local string) error {
	name := filepath.Base(local)
	switch earlier := s.pushed[name]; {
	case earlier == local:
		return nil
	case earlier != "":
		return fmt.Errorf("%s and %s would have the same name on the phone", earlier, local)
	}
	s.pushed[name] = local
	if err := s.copy(ctx, local, name); err != nil {
		return err
	}
	_, err := s.run(ctx, 0, adb.Quote("chmod", "755", "./"+name))
	return err
}

// copy copies a file into the session's folder. If the local file is readable and the copy fails, the phone is lost.
func (s *session) copy(ctx context.Context, local, name string) error {
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	_ = file.Close()
	if err := s.adb.Push(ctx, local, s.dir+"/"+name); err != nil {
		return s.markLost(ctx, s.diagnose(ctx, err))
	}
	return nil
}

// A program is a process on the phone. Its standard streams are those of an adb process on this machine.
type program struct {
	*child.Process
	// group is the process group on the phone.
	group int
	// stop ends the local adb and the whole group. It is safe to repeat.
	stop func()
}

// startProgram runs a script in the session's folder. The script's shell leads a process group, which a
// cleanup script kills: closing the connection would end only that shell, and not its children.
func (s *session) startProgram(ctx context.Context, script string, stderr io.Writer) (*program, error) {
	cleanup := s.nextCleanupName()
	command := s.adb.Command(fmt.Sprintf(`cd %s && echo "kill -s KILL -- -$$" >%s && echo $$ || exit; %s`, s.dir, cleanup, script))
	command.Stderr = stderr
	start := child.StartRelay
	if s.SDK < firstRawShellSDK { // The phone's terminal would echo the spaces that a relay sends.
		start = child.Start
	}
	process, err := start(command)
	if err != nil {
		return nil, err
	}
	p := &program{Process: process, stop: sync.OnceFunc(func() {
		s.runCleanup(cleanup)
		process.Stop()
	})}
	// The first line is the group's id, or else an error message.
	line, err := process.ReadLine(ctx, s.timeout)
	if err == nil {
		if p.group, err = strconv.Atoi(string(line)); err != nil {
			err = errors.New(string(line))
		}
	}
	if err != nil {
		defer p.stop()
		return nil, s.diagnose(ctx, err)
	}
	return p, nil
}

// close stops what the session started, removes its files, and gives the phone back.
func (s *session) close() {
	if s.ping() == nil {
		_, _ = s.control.Ask(s.alive, tidyLimit, "tidy") // If this fails, the shell tidies when its input ends.
	}
	s.end(nil)
	s.heartbeat.Wait()
	s.control.Close()
	var fault string
	if lost, ok := errors.AsType[*LostError](context.Cause(s.alive)); ok {
		fault = lost.Err.Error()
	}
	s.cluster.lender.Release(s.ID, fault)
}
