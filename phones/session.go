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
// What it was given has not been done, through no fault of the work.
type LostError struct {
	Phone string
	Err   error
}

func (e *LostError) Error() string { return fmt.Sprintf("phone %s is lost: %v", e.Phone, e.Err) }
func (e *LostError) Unwrap() error { return e.Err }

// A session's folder is named for its keeper, a shell that stays open on the phone. Whatever must be
// undone leaves a script there. When its input ends the keeper runs those, and kills what else still works
// in the folder. So a phone tidies itself even if it is unplugged or this process is killed. After a
// restart, the next keeper removes the folder.
const (
	folderPrefix = "/data/local/tmp/deviceflow."
	keeperFirst  = `for d in ` + folderPrefix + `*; do [ -d "/proc/${d##*.}" ] || rm -rf "$d"; done; d=` + folderPrefix + `$$; rm -rf "$d"; ` +
		`undo() { [ -f "$d/$1" ] && . "$d/$1"; rm -f "$d/$1"; }; ` +
		`tidy() { for u in "$d"/*.undo; do undo "${u##*/}"; done; ` +
		`for p in /proc/[0-9]*; do [ $p/cwd -ef "$d" ] && kill -s KILL ${p##*/}; done; rm -rf "$d"; }; ` +
		`begin() { mkdir "$d" && echo $$; }`
	// A push that was under way when the connection broke may make the folder again.
	keeperLast = `[ -d "$d" ] && { tidy; sleep 2; rm -rf "$d"; } >/dev/null 2>&1`

	// tidyLimit leaves time to uninstall an app.
	tidyLimit = time.Minute
)

// A session is the loan of one phone. Its methods are for one goroutine at a time.
type session struct {
	Phone
	cluster  *Cluster
	patience time.Duration
	dir      string
	keeper   *adb.Shell
	beating  sync.WaitGroup
	meter    *meter.Meter // nil unless it is measured
	entered  time.Time    // when its stage began
	undos    int
	pushed   map[string]string // by name, where each file came from

	// alive ends when the phone is lost, with a *LostError as its cause, or when the session closes.
	alive context.Context
	end   context.CancelCauseFunc
}

// open begins a session on a phone that was taken, and gives the phone back if it cannot.
func (c *Cluster) open(ctx context.Context, p Phone) (_ *session, err error) {
	s := &session{Phone: p, cluster: c, patience: time.Duration(c.config.Patience), pushed: map[string]string{}}
	s.alive, s.end = context.WithCancelCause(context.Background())
	if s.keeper, err = p.link.Open(keeperFirst, keeperLast); err != nil {
		c.lender.Return(p.ID, "")
		return nil, err
	}
	text, err := s.keeper.Ask(ctx, s.patience, "begin")
	pid, notNumber := strconv.Atoi(child.LastLine(text))
	if err == nil && notNumber != nil {
		err = errors.New(child.LastLine(text))
	}
	if err != nil {
		defer s.close()
		return nil, s.lose(ctx, err)
	}
	s.dir = folderPrefix + strconv.Itoa(pid)
	s.beating.Go(func() {
		for sleep(s.alive, s.patience/5) == nil && s.check() == nil {
			continue
		}
	})
	return s, nil
}

// lose gives the phone up, unless the failure came from the end of ctx. The first reason is kept.
func (s *session) lose(ctx context.Context, reason error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.end(&LostError{s.ID, reason})
	return context.Cause(s.alive)
}

// check returns a *LostError unless the phone answers.
func (s *session) check() error {
	if _, err := s.keeper.Ask(s.alive, s.patience, ":"); err != nil {
		return s.lose(s.alive, err)
	}
	return nil
}

// blame tells a failure of the work, which it returns as it is, from the loss of the phone.
func (s *session) blame(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case strings.Contains(err.Error(), "No space left") || strings.Contains(err.Error(), "INSUFFICIENT_STORAGE"):
		return s.lose(ctx, fmt.Errorf("its storage is full (%w)", err))
	}
	if lost := s.check(); lost != nil {
		return lost
	}
	return err
}

// during returns a context that also ends when the phone is lost, so that nothing waits on one that hangs.
func (s *session) during(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(s.alive, func() { cancel(context.Cause(s.alive)) })
	return ctx, func() {
		forget()
		cancel(nil)
	}
}

// run runs a script in the session's folder.
func (s *session) run(ctx context.Context, limit time.Duration, script string) (string, error) {
	text, err := s.link.Run(ctx, limit, "cd "+s.dir+" && { "+script+"\n}")
	return text, s.blame(ctx, err)
}

// push copies a file into the session's folder, and lets it be run: a file from Windows has no such mode.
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

// copy gives up a phone that cannot take a file which this machine can read.
func (s *session) copy(ctx context.Context, local, name string) error {
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	_ = file.Close()
	if err := s.link.Push(ctx, local, s.dir+"/"+name); err != nil {
		return s.lose(ctx, s.blame(ctx, err))
	}
	return nil
}

func (s *session) count(bytes meter.Value) {
	if s.meter != nil {
		s.meter.Count(bytes)
	}
}

// nextUndo returns a name for a script that the keeper will run. Later ones sort, and so run, first.
func (s *session) nextUndo() string {
	s.undos++
	return fmt.Sprintf("%d.undo", 2_000_000_000-s.undos)
}

// later leaves a script for the keeper, and returns its name.
func (s *session) later(ctx context.Context, script string) (string, error) {
	name := s.nextUndo()
	_, err := s.run(ctx, 0, "printf '%s\\n' "+adb.Quote(script)+" >"+name)
	return name, err
}

// undo has the keeper run one of its scripts now. If it cannot, it will when its input ends.
func (s *session) undo(name string) {
	if _, err := s.keeper.Ask(s.alive, s.patience, "undo "+name); err != nil {
		_ = s.lose(s.alive, err)
	}
}

// A program is a process on the phone, whose standard streams are those of an adb on this machine.
type program struct {
	*child.Process
	group int
	stop  func() // ends it on both sides, with its children
}

// start runs a script in the session's folder. Its shell leads a process group, which the keeper
// kills: to close the connection would end that shell alone.
func (s *session) start(ctx context.Context, script string, stderr io.Writer) (*program, error) {
	undo := s.nextUndo()
	command := s.link.Command(fmt.Sprintf(`cd %s && echo "kill -s KILL -- -$$" >%s && echo $$ || exit; %s`, s.dir, undo, script))
	command.Stderr = stderr
	begin := child.StartRelay
	if s.SDK < firstExactShell { // its terminal would echo the spaces
		begin = child.Start
	}
	process, err := begin(command)
	if err != nil {
		return nil, err
	}
	p := &program{Process: process, stop: sync.OnceFunc(func() {
		s.undo(undo)
		process.Stop()
	})}
	line, err := process.ReadLine(ctx, s.patience)
	if err == nil {
		if p.group, err = strconv.Atoi(string(line)); err != nil {
			err = errors.New(string(line))
		}
	}
	if err != nil {
		defer p.stop()
		return nil, s.blame(ctx, err)
	}
	return p, nil
}

// close stops what the session started, removes its files, and gives the phone back.
func (s *session) close() {
	if s.check() == nil {
		_, _ = s.keeper.Ask(s.alive, tidyLimit, "tidy") // failing this, it does so when its input ends
	}
	s.end(nil)
	s.beating.Wait()
	s.keeper.Close()
	var fault string
	if lost, ok := errors.AsType[*LostError](context.Cause(s.alive)); ok {
		fault = lost.Err.Error()
	}
	s.cluster.lender.Return(s.ID, fault)
}
