// Package sheet reads tables of text as people and spreadsheets save them: gzipped or not, with any
// usual separator, a byte-order mark, a title above the header, and empty rows.
package sheet

import (
	"bufio"
	"bytes"
	"cmp"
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
	// Titles has the same names as they are written.
	Titles []string
	// Torn counts the rows that were passed over after a call of SkipTorn.
	Torn int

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
	// numbers has an entry for each column, once Number has been called.
	numbers []Numbers
	// leastCells is positive after a call of SkipTorn.
	leastCells int
	// quoted says, after such a call, whether the present row has quotes.
	quoted bool
}

// Open opens the table at path, which is gzipped if it ends in .gz. Its header is the first row that has
// all the needed columns.
func Open(path string, needed ...Column) (*Reader, error) {
	text, err := OpenText(path)
	if err != nil {
		return nil, err
	}
	r, err := read(path, text, having(needed))
	if err != nil {
		return nil, errors.Join(err, text.Close())
	}
	r.file = text
	return r, nil
}

// Read is Open for a stream that has a file's name.
func Read(name string, from io.Reader, needed ...Column) (*Reader, error) {
	text, err := Decode(name, from)
	if err != nil {
		return nil, err
	}
	return read(name, text, having(needed))
}

// A headerFinder returns the header, given the beginning of a file.
type headerFinder func(top []byte) (header, error)

func having(needed []Column) headerFinder {
	return func(top []byte) (header, error) { return findHeader(top, needed) }
}

func read(name string, text io.Reader, find headerFinder) (*Reader, error) {
	r := &Reader{name: name}
	if err := r.start(bufio.NewReaderSize(text, MaxRow), find); err != nil {
		return nil, &Error{File: name, Err: err}
	}
	return r, nil
}

// start finds the header, and prepares to read the rows after it.
func (r *Reader) start(text *bufio.Reader, find headerFinder) error {
	top, err := text.Peek(MaxRow)
	// Of a gzipped file that is cut short, the rows before the cut can still be read.
	if err != nil && !errors.Is(err, io.EOF) && (!errors.Is(err, io.ErrUnexpectedEOF) || len(top) == 0) {
		return err
	}
	h, err := find(top)
	if err != nil {
		return err
	}
	_, _ = text.Discard(h.end) // it has been peeked at
	r.Header, r.Titles = h.names, h.titles
	r.skipped = h.line
	r.line = h.line
	r.width = cmp.Or(len(trimEmpty(h.names)), len(h.names))
	r.source = &rowLimiter{Reader: text}
	r.text = bufio.NewReaderSize(r.source, 64<<10)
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
		if r.leastCells > 0 && r.skipOpenQuote() {
			continue
		}
		if !r.splitPlain() && !r.parse() {
			return false
		}
		filled := len(trimEmpty(r.row))
		isCodeFence := filled == 1 && strings.HasPrefix(r.Text(0), "```") // around a table pasted from Markdown
		short := len(r.row) < r.width
		switch {
		case filled == 0 || isCodeFence:
		case short && r.leastCells > 0 && (r.quoted || len(r.row) < r.leastCells):
			r.Torn++
		case short && r.leastCells == 0 && r.endsTorn():
			r.err = r.Errorf(-1, "%w: it has %d cells, and the header %d", ErrTorn, len(r.row), r.width)
		case short && r.leastCells == 0 || filled > len(r.Header):
			r.err = r.Errorf(-1, "the row has %d cells, and the header %d", len(r.row), r.width)
		default:
			return true
		}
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
	if err != nil {
		r.err = r.stoppedBy(err)
		return false
	}
	first, _ := r.csv.FieldPos(0)
	last, _ := r.csv.FieldPos(len(row) - 1)
	r.row = row
	r.line = r.skipped + first
	r.parsed = last + strings.Count(row[len(row)-1], "\n")
	return true
}

// stoppedBy returns what Err is to say when encoding/csv gives no row.
func (r *Reader) stoppedBy(err error) error {
	fault, malformed := errors.AsType[*csv.ParseError](err)
	switch {
	case errors.Is(err, io.EOF):
		return r.checkNumbers()
	case !malformed:
		return &Error{File: r.name, Line: r.Line() + 1, Err: err}
	case fault.StartLine == fault.Line && errors.Is(fault.Err, csv.ErrQuote) && r.endsTorn():
		fault.Err = ErrTorn
	}
	return &Error{File: r.name, Line: r.skipped + fault.StartLine, Err: fault.Err}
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
func (r *Reader) Index(c Column) int { return c.In(r.Header) }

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
// of all the rest of a file.
type rowLimiter struct {
	io.Reader
	left int  // bytes that may be read for the present row
	last byte // the last byte that was read
}

func (b *rowLimiter) Read(p []byte) (int, error) {
	if b.left <= 0 {
		return 0, fmt.Errorf("the row is over the limit of %d bytes; is a quote left open?", MaxRow)
	}
	n, err := b.Reader.Read(p)
	b.left -= n
	if n > 0 {
		b.last = p[n-1]
	}
	return n, err
}
