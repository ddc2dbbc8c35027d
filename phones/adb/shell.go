package adb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/child"
)

// Marks stand around each answer. The frame writes each mark in two halves, so that the command itself
// holds no mark when an old phone's terminal echoes it.
const (
	beginMark, endMark = "deviceflow-begin", "deviceflow-end"
	frame              = `echo deviceflow-''begin; { %s; } 2>&1 </dev/null; echo deviceflow-''end`
	maxAnswer          = 32 << 20
)

// A Shell stays open on a phone, and runs script after script for far less than a new adb would cost.
// It is safe for concurrent use. After an error it is closed.
type Shell struct {
	mu      sync.Mutex
	process *child.Process
}

// Open starts a shell. The shell runs the script setup at once, and the script onExit when its input ends,
// which includes a broken connection and the death of this process. Either script may be empty.
func (p Phone) Open(setup, onExit string) (*Shell, error) {
	const loop = `trap '' HUP PIPE; %s; while read -r script; do eval "$script"; done; %s`
	script := fmt.Sprintf(loop, cmp.Or(setup, ":"), cmp.Or(onExit, ":"))
	process, err := child.Start(p.Command(script))
	if err != nil {
		return nil, err
	}
	return &Shell{process: process}, nil
}

// Ask runs a script of one line, and returns both of its outputs as one.
func (s *Shell) Ask(ctx context.Context, limit time.Duration, script string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it gave no answer within %v", limit))
	defer cancel()

	var answer strings.Builder
	line, err := s.process.Ask(ctx, fmt.Appendf(nil, frame, script), 0)
	for err == nil {
		if rest, ended := strings.CutSuffix(string(line), endMark); ended {
			return answer.String() + rest, nil
		}
		if answer.Len() > maxAnswer {
			s.process.Stop()
			return "", fmt.Errorf("it printed more than %d bytes", maxAnswer)
		}
		answer.Write(line)
		answer.WriteByte('\n')
		if strings.HasSuffix(string(line), beginMark) {
			answer.Reset()
		}
		line, err = s.process.ReadLine(ctx, 0)
	}
	failure, _ := errors.AsType[*child.Error](err)
	if !errors.Is(err, child.ErrEnded) {
		return "", failure.Err
	}
	return "", errors.New(cmp.Or(failureReason(answer.String()+failure.Stderr), "the connection broke"))
}

// Close ends the shell. It does not wait for the last script.
func (s *Shell) Close() { s.process.Stop() }

const sectionMark = "@deviceflow "

// Section returns a script that prints a heading and then runs script, for [Sections] to find.
func Section(name, script string) string {
	return "echo; echo " + sectionMark + name + "; " + script + "; "
}

// Output holds the text under each heading, once for each time that the heading came.
type Output map[string][]string

// Sections splits what scripts made by [Section] printed.
func Sections(text string) Output {
	sections := Output{}
	for _, part := range strings.Split(text, "\n"+sectionMark)[1:] {
		name, body, _ := strings.Cut(part, "\n")
		sections[name] = append(sections[name], body)
	}
	return sections
}

// Get returns all the text under a heading.
func (o Output) Get(name string) string { return strings.Join(o[name], "\n") }
