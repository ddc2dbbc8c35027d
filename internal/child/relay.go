package child

import (
	"io"
	"sync"
)

// maxProds bounds the spaces between two questions, so that they never fill the program's input.
const maxProds = 1024

// StartRelay is [Start] for a program, such as `adb shell`, that relays another's streams over TCP.
// The other must accept spaces before a question.
//
// A server that leaves Nagle's algorithm on holds the rest of an answer back until its first part is
// acknowledged, and this side puts that off for 40 ms unless it has something to send. So whenever
// output comes that is not the end of an answer, a space is sent.
func StartRelay(c Command) (*Process, error) {
	r := &relay{stderr: c.Stderr}
	c.Stderr = relayStderr{r}
	p, err := Start(c)
	if err != nil {
		return nil, err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	r.WriteCloser, r.stdout, p.stdin = p.stdin, p.stdout, r
	p.lines.Reset(r)
	return p, nil
}

// A relay stands for a process's input and its output.
type relay struct {
	io.WriteCloser
	stdout io.Reader
	stderr io.Writer // may be nil

	writing sync.Mutex // keeps spaces out of a question
	prods   int        // that are left
}

func (r *relay) Write(question []byte) (int, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.prods = maxProds
	return r.WriteCloser.Write(question)
}

func (r *relay) Read(p []byte) (int, error) {
	n, err := r.stdout.Read(p)
	if n > 0 && p[n-1] != '\n' {
		r.prod()
	}
	return n, err
}

func (r *relay) prod() {
	if !r.writing.TryLock() { // a question is on its way, which does as well
		return
	}
	defer r.writing.Unlock()
	if r.prods > 0 {
		r.prods--
		_, _ = r.WriteCloser.Write([]byte{' '}) // the next question meets the same error
	}
}

type relayStderr struct{ *relay }

func (r relayStderr) Write(p []byte) (int, error) {
	if r.prod(); r.stderr == nil {
		return len(p), nil
	}
	return r.stderr.Write(p)
}
