package sheet

import (
	"bytes"
	"errors"
)

// ErrTorn is part of the error about a last row that is incomplete, as when its writer was killed.
var ErrTorn = errors.New("the last row is cut short")

// endsTorn reports whether all of the file has been read, and it does not end a line.
func (r *Reader) endsTorn() bool {
	_, err := r.text.Peek(1)
	return err != nil && r.source.last != '\n'
}

// SkipTorn is for a log that has one line for each row, and that its writer goes on with after a crash. Next then passes
// over the rows that are cut short, and counts them in Torn. A spreadsheet leaves off quotes and empty cells at a row's end,
// so a row without quotes is whole if it has leastCells.
func (r *Reader) SkipTorn(leastCells int) { r.leastCells = leastCells }

// skipOpenQuote passes over the next line if it ends within quotes, and reports whether it did.
func (r *Reader) skipOpenQuote() bool {
	ahead, _ := r.text.Peek(r.text.Buffered())
	if bytes.IndexByte(ahead, '\n') < 0 {
		r.source.left = MaxRow
		ahead, _ = r.text.Peek(r.text.Size()) // An error comes again when the row is read.
	}
	line, _, _ := bytes.Cut(ahead, []byte("\n"))
	quotes := bytes.Count(line, []byte(`"`))
	r.quoted = quotes > 0
	if quotes%2 == 0 || len(line) == r.text.Size() {
		return false
	}
	_, _ = r.text.Discard(min(len(line)+1, len(ahead)))
	r.skipped++
	r.Torn++
	return true
}
