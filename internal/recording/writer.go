package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// MaxBody limits a recorded body, and maxPending all the bodies that are being recorded, in bytes.
	MaxBody    = 256 << 20
	maxPending = 1 << 30

	ownerOnly = 0o600
)

// A Writer adds requests to a recording. It is safe for concurrent use.
type Writer struct {
	log      *slog.Logger
	warnings rate.Sometimes
	// pending counts the bytes of the requests that have not ended.
	pending atomic.Int64

	mu   sync.Mutex
	file *os.File
	// size is the length of the whole lines that have been written.
	size int64
	// created says that the file did not exist before.
	created bool
}

// Create begins a recording that only its owner can read. It refuses to replace an earlier one.
func Create(path string, log *slog.Logger) (*Writer, error) {
	w := &Writer{log: log, warnings: rate.Sometimes{Interval: 10 * time.Second}}
	info, err := os.Lstat(path)
	switch w.created = err != nil; {
	case w.created:
	case !info.Mode().IsRegular() || info.Size() > 0:
		return nil, fmt.Errorf("%s exists already; move it aside, or name another file", path)
	default:
		// Someone may have opened the empty file while its mode let them, so a new one takes its place.
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	if w.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, ownerOnly); err != nil {
		return nil, err
	}
	return w, nil
}

// Close ends the recording. It removes a file that Create has made if no request came, so that the command can be repeated.
// A nil Writer has nothing to close.
func (w *Writer) Close() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	err := errors.Join(w.file.Sync(), w.file.Close())
	if w.created && w.size == 0 {
		return os.Remove(w.file.Name())
	}
	return err
}

func (w *Writer) write(r *Request) {
	text, err := json.Marshal(lineOf(r))
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		_, err = w.file.Write(append(text, '\n'))
	}
	if err != nil {
		w.leaveOut(errors.Join(err, w.file.Truncate(w.size)))
		return
	}
	w.size += int64(len(text) + 1)
}

func (w *Writer) leaveOut(cause error) {
	w.warnings.Do(func() { w.log.Warn("a request is left out of the recording", "error", cause) })
}

// A Take is a request whose body is still arriving. It is safe for concurrent use.
type Take struct {
	writer *Writer

	mu      sync.Mutex
	request Request
	// whole says that all of the body has come.
	whole bool
	// over is set once the take has ended, or its body has grown too large.
	over bool
}

// Begin starts to record a request. The caller must end the take.
func (w *Writer) Begin(head Request) *Take { return &Take{writer: w, request: head} }

var errTooLarge = fmt.Errorf("its body is over %d MiB, or those under way are over %d MiB together", MaxBody>>20, maxPending>>20)

// Add adds to the body. last says that no more of it follows.
func (t *Take) Add(data []byte, last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return
	}
	t.request.Body, t.whole = append(t.request.Body, data...), t.whole || last
	if t.writer.pending.Add(int64(len(data))) > maxPending || len(t.request.Body) > MaxBody {
		t.writer.leaveOut(errTooLarge)
		t.finish()
	}
}

// Name says which device has sent the request.
func (t *Take) Name(device []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.request.Device = string(device)
}

// End writes the request's line, unless its body has not come whole.
func (t *Take) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.over:
		return
	case t.whole:
		t.writer.write(&t.request)
	default:
		t.writer.leaveOut(errors.New("it ended before all of its body had been read"))
	}
	t.finish()
}

func (t *Take) finish() {
	t.writer.pending.Add(-int64(len(t.request.Body)))
	t.request.Body, t.over = nil, true
}
