package journal

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
)

// flushWithin bounds what a crash takes from the journal, and how far a reader is behind.
const flushWithin = 200 * time.Millisecond

// A Writer adds entries to a file. It is safe for concurrent use.
type Writer struct {
	file   *os.File
	csv    bool
	failed func(error)

	mu      sync.Mutex
	out     *bufio.Writer
	quoted  map[string][]byte // the few texts that recur
	flusher *time.Timer       // set while something waits to be flushed
	err     error             // the first
}

func isCSV(path string) bool {
	return strings.EqualFold(filepath.Ext(strings.TrimSuffix(path, ".gz")), ".csv")
}

// Create starts a new journal: in CSV if path ends in .csv, and otherwise in JSON Lines.
func Create(path string) (*Writer, error) { return open(path, os.O_TRUNC, func(error) {}) }

// Continue adds to the journal at path, or starts one. When the file first refuses a write, it calls
// failed. Those entries are lost, and later ones are written if the file takes them.
func Continue(path string, failed func(error)) (*Writer, error) { return open(path, 0, failed) }

func open(path string, mode int, failed func(error)) (*Writer, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND|mode, 0o666)
	if err != nil {
		return nil, err
	}
	w := &Writer{file: f, csv: isCSV(path), failed: failed, out: bufio.NewWriterSize(f, 256<<10), quoted: map[string][]byte{}}
	w.resume()
	return w, nil
}

// resume readies the end of the file, which may be empty, or a line that was cut short.
func (w *Writer) resume() {
	w.out.Reset(w.file)
	last := []byte{'\n'}
	if size, _ := w.file.Seek(0, io.SeekEnd); size > 0 {
		_, _ = w.file.ReadAt(last, size-1) // a pipe has no end to look at
	} else if w.csv {
		names := make([]string, len(columns))
		for i, c := range columns {
			names[i] = c.name
		}
		_, _ = w.out.WriteString(strings.Join(names, ",") + "\n")
	}
	if last[0] != '\n' {
		_ = w.out.WriteByte('\n')
	}
}

// Write adds an entry. Close reports any failure.
func (w *Writer) Write(e *Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	line := w.out.AvailableBuffer()
	if !w.csv {
		line = append(line, '{')
	}
	for i := range columns {
		line = append(w.appendColumn(line, &columns[i], e), ',')
	}
	if line = line[:len(line)-1]; !w.csv {
		line = append(line, '}')
	}
	_, _ = w.out.Write(append(line, '\n')) // the error stays until the flush
	if w.flusher == nil {
		w.flusher = time.AfterFunc(flushWithin, w.flush)
	}
}

func (w *Writer) appendColumn(line []byte, c *column, e *Entry) []byte {
	if !w.csv {
		line = append(append(append(line, '"'), c.name...), `":`...)
	}
	switch {
	case c.number != nil:
		return strconv.AppendUint(line, c.number(e), 10)
	case c.text != nil:
		return append(line, w.quote(c.text(e))...)
	}
	return append(c.time(e).UTC().AppendFormat(append(line, '"'), time.RFC3339Nano), '"')
}

func (w *Writer) quote(text string) []byte {
	const mostKept = 1000
	quoted := w.quoted[text]
	if quoted != nil {
		return quoted
	}
	if w.csv {
		quoted = []byte(`"` + strings.ReplaceAll(sheet.AsText(text), `"`, `""`) + `"`)
	} else {
		quoted, _ = json.Marshal(text) // a string cannot fail
	}
	if len(w.quoted) < mostKept {
		w.quoted[text] = quoted
	}
	return quoted
}

func (w *Writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flusher != nil {
		w.flusher.Stop()
		w.flusher = nil
	}
	if err := w.out.Flush(); err != nil {
		if w.err == nil {
			w.err = err
			w.failed(err)
		}
		w.resume()
	}
}

// Close writes what is left, and returns the first error that there has been. A nil Writer has none.
func (w *Writer) Close() error {
	if w == nil {
		return nil
	}
	w.flush()
	return errors.Join(w.err, w.file.Close())
}
