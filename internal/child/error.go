package child

import (
	"errors"
	"io"
	"strings"
	"sync"
)

// The ways in which a program fails to answer. An [Error] wraps them.
var (
	ErrTimeout = errors.New("gave no answer")
	ErrEnded   = errors.New("ended without an answer")
	ErrTooLong = errors.New("printed more than the limit")
	ErrStopped = errors.New("was stopped")

	errExitZero = errors.New("exit status 0")
)

// An Error says how a program failed.
type Error struct {
	Program string
	// Err wraps one of this package's errors, an [os/exec.ExitError], or the cause of a context's end.
	Err error
	// Stderr is the end of its error output.
	Stderr string
}

// Error quotes the last line of the error output.
func (e *Error) Error() string {
	text := e.Program + ": " + e.Err.Error()
	if said := LastLine(e.Stderr); said != "" {
		text += "; it last said: " + said
	}
	return text
}

func (e *Error) Unwrap() error { return e.Err }

// LastLine returns the last line that is not blank, which is where most programs say what went wrong.
func LastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

const tailBytes = 4096

// A tail keeps the end of what is written to it.
type tail struct {
	also io.Writer
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	if t.also != nil {
		_, _ = t.also.Write(p)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if extra := len(t.text) - tailBytes; extra > 0 {
		t.text = append(t.text[:0], t.text[extra:]...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(string(t.text), "")
}
