// Package sheet reads tables of text as people and spreadsheets save them: gzipped or not, with any
// usual separator, a byte-order mark, a title above the header, and empty rows.
package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
)

// MaxRow limits the length of a row, in bytes. The header must lie within as many from the start.
const MaxRow = 1 << 20

// An Error is a fault at a known place in a table.
type Error struct {
	File   string
	Line   int    // from 1; 0 when it concerns the whole file
	Column string // may be empty
	Err    error
}

// Error reads "file:line: column: cause", less the parts that are unknown.
func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place = fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	if e.Column != "" {
		place += ": " + e.Column
	}
	return place + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// A Reader goes through the rows under a header. All its errors are of type *Error.
type Reader struct {
	// Header has the columns' names in lower case, with underscores for spaces and dashes.
	// A column without a name has an empty one.
	Header []string

	name   string
	file   io.Closer
	source *rowLimiter
	text   *bufio.Reader // reads source
	csv    *csv.Reader   // reads text

	// skipped counts the lines that were read without csv, and parsed counts the lines that csv has read.
	skipped, parsed int
	// width counts the columns up to the last that has a name.
	width int

	// row is the present row, and line is where it begins.
	row  []string
	line int
	err  error
	// decimal is the decimal mark that numbers have used so far, or 0.
	decimal byte
}

// Open opens the table at path, which is gzipped if it ends in .gz. Its header is the first row that has
// all the needed columns.
func Open(path string, needed ...Column) (*Reader, error) {
	text, err := OpenText(path)
	if err != nil {
		return nil, err
	}
	r, err := read(path, text, needed)
	if err != nil {
		return nil, errors.Join(err, text.Close())
	}
	r.file = text
	return r, nil
}

// Read is Open for a stream that has a file's name.
func Read(name string, from io.Reader, needed ...Column) (*Reader, error) {
	text, err := decode(name, from)
	if err != nil {
		return nil, err
	}
	return read(name, text, needed)
}

func read(name string, text io.Reader, needed []Column) (*Reader, error) {
	r := &Reader{name: name}
	if err := r.start(bufio.NewReaderSize(text, MaxRow), needed); err != nil {
		return nil, &Error{File: name, Err: err}
	}
	return r, nil
}

// start finds the header, and prepares to read the rows after it.
func (r *Reader) start(text *bufio.Reader, needed []Column) error {
	top, err := text.Peek(MaxRow)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	h, err := findHeader(top, needed)
	if err != nil {
		return err
	}
	_, _ = text.Discard(h.end) // it has been peeked at
	r.Header = h.names
	r.skipped = h.line
	r.line = h.line
	r.width = len(trimEmpty(h.names))
	r.source = &rowLimiter{Reader: text, bareCR: h.bareCR}
	r.text = bufio.NewReader(r.source)
	r.csv = newCSV(r.text, h.separator) // csv adds no buffer to a bufio.Reader, so splitPlain can share r.text
	return nil
}

func newCSV(text io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(text)
	c.Comma = separator
	c.FieldsPerRecord = -1
	c.ReuseRecord = true
	c.TrimLeadingSpace = separator != '\t' // or it would swallow empty cells
	return c
}

// Next moves to the next row that is not empty. When it returns false, look at Err.
func (r *Reader) Next() bool {
	for r.err == nil {
		if !r.splitPlain() && !r.parse() {
			return false
		}
		filled := len(trimEmpty(r.row))
		isCodeFence := filled == 1 && strings.HasPrefix(r.Text(0), "```") // around a table pasted from Markdown
		if filled == 0 || isCodeFence {
			continue
		}
		if len(r.row) < r.width || filled > len(r.Header) {
			r.err = r.Errorf(-1, "the row has %d cells, and the header %d", len(r.row), r.width)
			return false
		}
		return true
	}
	return false
}

// splitPlain reads the next row if its whole line is buffered and has no quote, and reports whether it did.
// Nearly all lines are like that, and splitting them takes a third of the time that parsing does.
func (r *Reader) splitPlain() bool {
	ahead, _ := r.text.Peek(r.text.Buffered()) // what is buffered cannot fail
	end := bytes.IndexByte(ahead, '\n')
	if end < 0 || bytes.IndexByte(ahead[:end], '"') >= 0 {
		return false
	}
	line := string(ahead[:end])
	separator := byte(r.csv.Comma)
	from := 0
	row := r.row[:0]
	for i := range len(line) {
		if line[i] == separator {
			row = append(row, line[from:i])
			from = i + 1
		}
	}
	row = append(row, line[from:])
	_, _ = r.text.Discard(end + 1)
	r.skipped++
	r.row = row
	r.line = r.skipped + r.parsed
	return true
}

// parse reads the next row with encoding/csv, and reports whether there was one.
func (r *Reader) parse() bool {
	r.source.left = MaxRow
	row, err := r.csv.Read()
	if fault, ok := errors.AsType[*csv.ParseError](err); ok {
		r.err = &Error{File: r.name, Line: r.skipped + fault.StartLine, Err: fault.Err}
	} else if err != nil && !errors.Is(err, io.EOF) {
		r.err = &Error{File: r.name, Line: r.Line() + 1, Err: err}
	}
	if err != nil {
		return false
	}
	first, _ := r.csv.FieldPos(0)
	last, _ := r.csv.FieldPos(len(row) - 1)
	r.row = row
	r.line = r.skipped + first
	r.parsed = last + strings.Count(row[len(row)-1], "\n")
	return true
}

func trimEmpty(cells []string) []string {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// Err says why Next stopped before the end, or returns nil.
func (r *Reader) Err() error { return r.err }

// Close closes what Open opened.
func (r *Reader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

// Index returns where a column stands, or -1.
func (r *Reader) Index(c Column) int { return c.in(r.Header) }

// Line returns the line of the present row, from 1.
func (r *Reader) Line() int { return r.line }

// Errorf places an error at a column of the present row, or at the whole row if column is negative.
func (r *Reader) Errorf(column int, format string, args ...any) error {
	e := &Error{File: r.name, Line: r.Line(), Err: fmt.Errorf(format, args...)}
	if column >= 0 {
		e.Column = r.Header[column]
		if e.Column == "" {
			e.Column = fmt.Sprint("column ", column+1)
		}
	}
	return e
}

// A rowLimiter bounds the bytes that are read for one row, so that a stray quote cannot make one cell
// of all the rest of a file. It also turns bare carriage returns into newlines.
type rowLimiter struct {
	io.Reader
	left   int  // bytes that may be read for the present row
	bareCR bool // lines end in a bare carriage return
}

func (b *rowLimiter) Read(p []byte) (int, error) {
	if b.left <= 0 {
		return 0, fmt.Errorf("the row is over the limit of %d bytes; is a quote left open?", MaxRow)
	}
	n, err := b.Reader.Read(p)
	b.left -= n
	if b.bareCR {
		copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	}
	return n, err
}
