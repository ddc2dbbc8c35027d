package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/simdc/deviceflow/internal/sheet"
)

const (
	// flushWithin bounds what a crash takes from the journal, and how far a reader is behind.
	flushWithin = 200 * time.Millisecond
	flushAt     = 256 << 10 // bytes
)

// A Writer adds entries to a file, in whole lines, so that the file can be read, copied or emptied at any
// time. It is safe for concurrent use.
type Writer struct {
	file    *os.File
	csv     bool
	columns []column
	failed  func(error)

	mu    sync.Mutex
	lines []byte       // not yet written
	zip   *gzip.Writer // nil for plain text
	// begun is set after the first write. A pipe has no size that would tell this.
	begun bool
	// quoted caches the quoted form of the few texts that recur, such as flows and fates.
	quoted map[string][]byte
	// flusher is set while lines wait to be flushed.
	flusher *time.Timer
	// err is the first error of a write.
	err error
}

// Options are the settings of a journal that is continued.
type Options struct {
	// Devices adds the field `device` to each line.
	Devices bool
	// Failed, if set, is called when the file first refuses a write. Those entries are lost, and later
	// ones are written if the file takes them.
	Failed func(error)
}

// Create starts a new file for a load test's results: in CSV if path ends in .csv, and otherwise in JSON Lines.
// A further .gz compresses it.
func Create(path string) (*Writer, error) { return open(path, os.O_TRUNC, resultsColumns, nil) }

// Continue adds to the proxy's journal at path, or starts one. It refuses a CSV file whose header does not fit
// the lines that it would add.
func Continue(path string, o Options) (*Writer, error) {
	return open(path, 0, proxyColumns(o, isCSV(path)), o.Failed)
}

func open(path string, mode int, written []column, failed func(error)) (*Writer, error) {
	// The file is not opened for reading too, or a pipe would block for ever once its reader had left.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|mode, 0o666)
	if err != nil {
		return nil, err
	}
	w := &Writer{file: f, csv: isCSV(path), columns: written, failed: failed, quoted: map[string][]byte{}}
	if w.csv && w.size() > 0 {
		if err := checkHeader(path, w.columns); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	if sheet.Gzipped(path) {
		w.zip, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for a wrong level
	} else if size := w.size(); size > 0 && !endsLine(path, size) {
		w.lines = []byte{'\n'}
	}
	w.flush()
	return w, nil
}

// size returns the size of the file, or -1 if it is no regular file.
func (w *Writer) size() int64 {
	if info, err := w.file.Stat(); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return -1
}

// endsLine reports whether a file ends as it should, and not where a crash cut it short.
func endsLine(path string, size int64) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	var last [1]byte
	_, err = f.ReadAt(last[:], size-1)
	return err == nil && last[0] == '\n'
}

// Write adds an entry. Close reports any failure.
func (w *Writer) Write(e *Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	line := w.lines
	if !w.csv {
		line = append(line, '{')
	}
	for i := range w.columns {
		if c := &w.columns[i]; w.csv || !c.optional || !c.isEmpty(e) {
			line = append(w.appendColumn(line, c, e), ',')
		}
	}
	line = line[:len(line)-1] // without the last comma
	if !w.csv {
		line = append(line, '}')
	}
	line = append(line, '\n')
	w.lines = line
	if len(w.lines) >= flushAt {
		w.writeLines()
	} else if w.flusher == nil {
		w.flusher = time.AfterFunc(flushWithin, w.flush)
	}
}

func (w *Writer) appendColumn(line []byte, c *column, e *Entry) []byte {
	if !w.csv {
		line = append(line, '"')
		line = append(line, c.name...)
		line = append(line, `":`...)
	}
	switch {
	case c.number != nil:
		return strconv.AppendUint(line, c.number(e), 10)
	case c.text != nil:
		return append(line, w.quoteCached(c.text(e))...)
	case c.object != nil && w.csv:
		return append(line, w.quoteCached(c.object(e))...)
	case c.object != nil:
		return append(line, c.object(e)...)
	case c.device: // a fleet's names would crowd out of the cache the few texts that recur
		return append(line, w.quote(formatDevice(e.Device, w.csv))...)
	}
	line = append(line, '"')
	line = c.time(e).UTC().AppendFormat(line, time.RFC3339Nano)
	return append(line, '"')
}

func (w *Writer) quoteCached(text string) []byte {
	const mostKept = 1000
	quoted := w.quoted[text]
	if quoted != nil {
		return quoted
	}
	quoted = w.quote(text)
	if len(w.quoted) < mostKept {
		w.quoted[text] = quoted
	}
	return quoted
}

func (w *Writer) quote(text string) []byte {
	if w.csv {
		return []byte(`"` + strings.ReplaceAll(sheet.AsText(text), `"`, `""`) + `"`)
	}
	quoted, _ := json.Marshal(text) // a string cannot fail
	return quoted
}

func (w *Writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flusher != nil {
		w.flusher.Stop()
		w.flusher = nil
	}
	w.writeLines()
}

// writeLines writes the waiting lines, after a header if a CSV file needs one. The caller holds mu.
func (w *Writer) writeLines() {
	if w.begun && len(w.lines) == 0 {
		return
	}
	data, size := w.lines, w.size()
	atStart := size == 0 || size < 0 && !w.begun // a file may have been emptied since the last write
	if w.csv && atStart {
		data = append([]byte(csvHeader(w.columns)+"\n"), data...)
	}
	if w.zip != nil { // gzip files may be joined end to end
		var zipped bytes.Buffer
		w.zip.Reset(&zipped)
		_, _ = w.zip.Write(data) // a buffer takes everything
		_ = w.zip.Close()
		data = zipped.Bytes()
	}
	n, err := w.file.Write(data)
	w.lines = w.lines[:0]
	w.begun = true
	if err != nil && n > 0 && size >= 0 {
		_ = os.Truncate(w.file.Name(), size) // a full disk took part of a line
	}
	if err != nil && w.err == nil {
		w.err = err
		if w.failed != nil {
			w.failed(err)
		}
	}
}

// Close writes what is left, and returns the first error that there has been. A nil Writer has none.
func (w *Writer) Close() error {
	if w == nil {
		return nil
	}
	w.flush()
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.err, w.file.Close())
}
