package phonerig

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/simdc/deviceflow/phones/adb"
)

// tools are Android's own programs, which the phone emulates. kill is among them so that a script can
// end only what its phone started.
var tools = []string{"am", "cmd", "dumpsys", "getprop", "kill", "pidof", "pm", "top"}

// prelude defines a shell function for each tool. The function writes its arguments to descriptor 3, and reads
// from descriptor 4 the name of a script that prints the answer.
// Two tools that one shell runs at the same moment could get each other's answers.
var prelude = func() string {
	var text strings.Builder
	text.WriteString(`if [ -n "$KSH_VERSION" ]; then # whose printf would be a process
	words() { print -rN -- "$@"; }; say() { print -n -- "$1"; }
else
	words() { printf '%s\0' "$@"; }; say() { printf %b "$1"; }
fi
ask() { words "$#" "$@" >&3; read -r answer <&4; . "$answer"; }
cat() { case $1 in /proc/* | /sys/*) ask cat "$@" ;; *) command cat "$@" ;; esac; }
`)
	for _, tool := range tools {
		fmt.Fprintf(&text, "%s() { ask %[1]s \"$@\"; }\n", tool)
	}
	return text.String()
}()

// installTools writes each tool as a program too, since scripts and exec do not see the shell's functions.
func installTools(dir string) (err error) {
	for _, tool := range tools {
		err = errors.Join(err, writeProgram(filepath.Join(dir, tool), []byte("#!/bin/sh\n"+prelude+tool+` "$@"`), 0o700))
	}
	if toybox, lookErr := exec.LookPath("toybox"); lookErr == nil { // A phone has toybox's versions of these.
		for _, name := range []string{"cat", "chmod", "head", "mkdir", "mv", "pgrep", "rm", "sleep", "tail"} {
			err = errors.Join(err, os.Symlink(toybox, filepath.Join(dir, name)))
		}
	}
	return err
}

// The kinds of packet within a shell's stream, from Android 7.
const (
	stdinPacket = iota
	stdoutPacket
	stderrPacket
	exitPacket
	closeStdinPacket
)

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

// shell runs a command in a real shell: Android's own, mksh, if that is installed.
// If framed is true it speaks the shell protocol, and otherwise it behaves like a terminal.
func (p *Phone) shell(s *stream, command string, framed bool) {
	output := func(kind byte) io.Writer {
		return writerFunc(func(data []byte) (int, error) {
			sent := bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")) // as a terminal does
			if framed {
				sent = append(binary.LittleEndian.AppendUint32([]byte{kind}, uint32(len(data))), data...)
			}
			_, err := s.Write(sent)
			return len(data), err
		})
	}
	mksh, _ := exec.LookPath("mksh")
	cmd := exec.Command(cmp.Or(mksh, "sh"), "-c", prelude+p.local(command))
	cmd.Stdout, cmd.Stderr = output(stdoutPacket), output(stderrPacket)
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = p.start(cmd)
	}
	if err != nil {
		fmt.Fprintln(cmd.Stderr, err)
		return
	}
	p.work.Go(func() {
		if framed {
			feed(stdin, s)
		} else {
			_, _ = io.Copy(stdin, io.TeeReader(s, cmd.Stdout)) // a terminal echoes
		}
		_ = cmd.Process.Signal(syscall.SIGHUP) // Like adbd, signal the shell and not its children.
		_ = stdin.Close()
	})
	cmd.WaitDelay = outputGrace
	_ = cmd.Wait()
	if framed {
		_, _ = output(exitPacket).Write([]byte{byte(cmd.ProcessState.ExitCode())})
	}
}

// feed passes on a shell's input until its stream ends.
func feed(stdin io.WriteCloser, s *stream) {
	var head [5]byte
	for {
		if _, err := io.ReadFull(s, head[:]); err != nil {
			return
		}
		data := make([]byte, binary.LittleEndian.Uint32(head[1:]))
		if _, err := io.ReadFull(s, data); err != nil {
			return
		}
		switch head[0] {
		case stdinPacket:
			_, _ = stdin.Write(data) // the command need not read it
		case closeStdinPacket:
			_ = stdin.Close()
		}
	}
}

// start starts a process of the phone, as the leader of a group, and answers its tools' questions.
func (p *Phone) start(cmd *exec.Cmd) error {
	questions, theirQuestions, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirQuestions.Close()
	theirAnswers, answers, err := os.Pipe()
	if err != nil {
		return errors.Join(err, questions.Close())
	}
	defer theirAnswers.Close()
	cmd.Dir = p.root
	cmd.ExtraFiles = []*os.File{theirQuestions, theirAnswers}
	cmd.SysProcAttr = ownSession()
	cmd.Env = append(cmd.Env, "PATH="+p.lab.tools+":/usr/bin:/bin", "HOME="+p.root)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.off {
		err = errSwitchedOff
	} else {
		err = cmd.Start()
	}
	if err != nil {
		return errors.Join(err, questions.Close(), answers.Close())
	}
	pid := cmd.Process.Pid
	p.groups[pid] = sync.OnceFunc(func() { _ = questions.Close() })
	p.work.Go(func() {
		defer answers.Close()
		p.answer(bufio.NewReader(questions), answers, filepath.Join(p.lab.tools, fmt.Sprint("answer.", pid)))
		// Every process that had the pipe has ended, so the PID may soon belong to another process.
		p.mu.Lock()
		defer p.mu.Unlock()
		p.groups[pid]()
		delete(p.groups, pid)
	})
	return nil
}

var errSwitchedOff = errors.New("the phone is switched off")

// answer serves the calls that the prelude's functions make, until the pipe closes. A call is a count and
// that many arguments, each ended by a zero byte. Its answer is a script, which is written to file.
func (p *Phone) answer(questions *bufio.Reader, answers io.Writer, file string) {
	defer os.Remove(file)
	word := func() string {
		text, _ := questions.ReadString(0)
		return strings.TrimSuffix(text, "\x00")
	}
	for {
		count, err := strconv.Atoi(word())
		if err != nil {
			return
		}
		args := make([]string, count)
		for i := range args {
			args[i] = word()
		}
		text, status := p.runTool(args)
		escaped := strings.NewReplacer(`\`, `\\`, "\x00", `\0000`).Replace(text)
		_ = os.Remove(file) // cheaper than truncating it
		_ = os.WriteFile(file, fmt.Appendf(nil, "say %s; return %d", adb.Quote(escaped), status), 0o600)
		fmt.Fprintln(answers, file)
	}
}
