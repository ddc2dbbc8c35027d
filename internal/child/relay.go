package child

import (
	"io"
	"sync"
)

// maxSpaces bounds the spaces between two questions, so that they never fill the program's input.
const maxSpaces = 1024

// StartRelay is [Start] for a program, such as `adb shell`, that relays another's streams over TCP.
// That other program must accept spaces before a question.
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
	r.WriteCloser = p.stdin
	r.stdout = p.stdout
	p.stdin = r
	p.lines.Reset(r)
	return p, nil
}

// A relay wraps a process's input and output, and sends the spaces that [StartRelay] describes.
type relay struct {
	io.WriteCloser
	stdout io.Reader
	stderr io.Writer // may be nil

	writing    sync.Mutex // keeps spaces out of a question
	spacesLeft int        // before the next question
}

func (r *relay) Write(question []byte) (int, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.spacesLeft = maxSpaces
	return r.WriteCloser.Write(question)
}

func (r *relay) Read(p []byte) (int, error) {
	n, err := r.stdout.Read(p)
	if n > 0 && p[n-1] != '\n' {
		r.sendSpace()
	}
	return n, err
}

func (r *relay) sendSpace() {
	if !r.writing.TryLock() { // a question is on its way, which does as well
		return
	}
	defer r.writing.Unlock()
	if r.spacesLeft > 0 {
		r.spacesLeft--
		_, _ = r.WriteCloser.Write([]byte{' '}) // the next question meets the same error
	}
}

// relayStderr sends a space after error output too, since that travels over the same connection.
type relayStderr struct{ *relay }

func (r relayStderr) Write(p []byte) (int, error) {
	r.sendSpace()
	if r.stderr == nil {
		return len(p), nil
	}
	return r.stderr.Write(p)
}
