package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/accesslog"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// rows go through a file of any format, as those of a sheet.Reader do.
type rows interface {
	Next() bool
	Text(column int) string
	Line() int
	Err() error
}

// A table is an open file, seen as rows and columns.
type table struct {
	rows
	file string
	// titles are the columns' names as they are written, and names are their normalized forms. They may be empty.
	titles, names []string
	// known is set if the format itself says how to read the table.
	known *layout
	// mayGroupByPoints is set if the file may be from a country where 1.500 is fifteen hundred.
	mayGroupByPoints bool

	scanned int
	// torn counts the lines that were passed over because they are cut short.
	torn int
}

func newTable(file string, r rows, titles []string) *table {
	t := &table{rows: r, file: file, titles: titles}
	for _, title := range titles {
		t.names = append(t.names, sheet.NormalizeName(title))
	}
	return t
}

// open tells a file's format by its first lines. wanted has the names that the user gave for columns.
func (f File) open(wanted []string) (*table, error) {
	text, err := sheet.Decode(f.Name, bytes.NewReader(f.Data))
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(text, sheet.MaxRow)
	top, _ := buffered.Peek(sheet.MaxRow) // An error comes again when the rows are read.
	lines := firstLines(top)
	first := lines[0]
	// A table may have lines of a log in its cells. What is left of a torn line of a log has a space after a quote.
	isHeader := strings.ContainsAny(first, ",;|\t") && !strings.Contains(first, `" `)
	switch {
	case strings.HasPrefix(first, "{"):
		return openJSON(f, buffered, top)
	case first == "[" || strings.HasPrefix(first, "[{"):
		return nil, f.fault(errOtherJSON)
	case strings.HasPrefix(first, "<?xml") || strings.HasPrefix(first, "<testResults"):
		return openJMeterXML(f, buffered)
	case accesslog.IsLine(first), accesslog.IsLine(lines[1]) && !isHeader:
		return openAccessLog(f)
	case slices.ContainsFunc(lines, isSeparatedBySpaces):
		return nil, f.fault(errors.New("the columns seem to be separated by spaces; separate them by commas, semicolons or tabs"))
	}
	return openSheet(f, wanted)
}

// isSeparatedBySpaces reports whether a line is several numbers and times, with nothing but spaces between them.
func isSeparatedBySpaces(line string) bool {
	cells := strings.Fields(line)
	isText := func(cell string) bool { return !sheet.IsBareNumber(cell) && !sheet.IsTime(cell) }
	if len(cells) < 2 || strings.ContainsAny(line, ",;|\t") || slices.ContainsFunc(cells, isText) {
		return false
	}
	_, err := new(sheet.Times{Timestamps: units.TimestampParser{Relative: true}}).Parse(line) // as 20270314 093000 is one time
	return err != nil && slices.ContainsFunc(cells, sheet.IsBareNumber)
}

// firstLines returns two lines, since a title or a torn line may stand above the first row. They may be empty.
func firstLines(top []byte) []string {
	first, rest, _ := bytes.Cut(skipPreamble(top), []byte("\n"))
	second, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte("\n"))
	return []string{string(bytes.TrimSpace(first)), string(bytes.TrimSpace(second))}
}

// skipPreamble passes over empty lines, and the fence of a block that was pasted from Markdown.
func skipPreamble(top []byte) []byte {
	top = bytes.TrimSpace(top)
	if bytes.HasPrefix(top, []byte("```")) {
		_, top, _ = bytes.Cut(top, []byte("\n"))
	}
	return bytes.TrimSpace(top)
}

func openSheet(f File, wanted []string) (*table, error) {
	isKey := func(name string) bool {
		isWanted := slices.ContainsFunc(wanted, func(w string) bool { return sheet.NormalizeName(w) == name })
		return isTimeName(name) || isDateName(name) || isWanted && !sheet.IsNumeric(name)
	}
	r, err := sheet.Detect(f.Name, bytes.NewReader(f.Data), isKey, sheet.Column{"time"})
	if err != nil {
		return nil, err
	}
	t := newTable(f.Name, r, r.Titles)
	t.mayGroupByPoints = r.MayGroupByPoints()
	switch {
	case t.has("type", "name", "request_count", "failure_count"):
		return nil, f.fault(errors.New("this is Locust's summary, which has no times; give the file that ends in _stats_history.csv"))
	case t.has("label", "#_samples"):
		return nil, f.fault(errors.New("this is JMeter's summary, which has no times; give the results that `jmeter -l` writes"))
	case t.has(journalColumns...):
		r.SkipTorn(len(journalColumns))
	}
	return t, nil
}

// next moves to the next row, and passes over a header that comes again, as it does where files were joined.
func (t *table) next() bool {
	for t.scanned < maxScanned && t.Next() {
		t.scanned++
		if !t.repeatsHeader() {
			return true
		}
	}
	return false
}

func (t *table) repeatsHeader() bool {
	if _, isSheet := t.rows.(*sheet.Reader); !isSheet {
		return false
	}
	for i, title := range t.titles {
		if strings.TrimPrefix(t.Text(i), "\ufeff") != title {
			return false
		}
	}
	return true
}

// finish says why next stopped before the end, or returns nil. Call it once.
func (t *table) finish() error {
	switch r := t.rows.(type) {
	case *sheet.Reader:
		t.torn = r.Torn
	case *jsonLines:
		t.torn = r.torn
	}
	switch err := t.Err(); {
	case t.scanned >= maxScanned:
		return t.errorAt(-1, fmt.Errorf("the file has more rows than the limit of %d", maxScanned))
	case errors.Is(err, sheet.ErrTorn), errors.Is(err, io.ErrUnexpectedEOF) && t.scanned > 0:
		t.torn++
		return nil
	default:
		return err
	}
}

// has reports whether the table has all the columns, which are given by their normalized names.
func (t *table) has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(t.names, name) })
}

// hasHeader reports whether any column has a name.
func (t *table) hasHeader() bool {
	return slices.ContainsFunc(t.names, func(name string) bool { return name != "" })
}

// find returns the column with the given name or number. An error is placed at key.
func (t *table) find(key, column string) (int, error) {
	name := sheet.NormalizeName(column)
	if i := slices.Index(t.names, name); i >= 0 && name != "" {
		if slices.Contains(t.names[i+1:], name) {
			return 0, strict.Errorf(key, "%s has two columns named %s; give its number", t.file, quote(column))
		}
		return i, nil
	}
	if number, err := strconv.Atoi(name); err == nil && number >= 1 && number <= len(t.names) {
		return number - 1, nil
	}
	if !t.hasHeader() {
		return 0, strict.Errorf(key, "%s has no header, so give the column's number, from 1 to %d", t.file, len(t.names))
	}
	return 0, strict.Errorf(key, "%s has no column %s; it has %s", t.file, quote(column), t.list(t.columns(func(int) bool { return true })))
}

// findAll is find for several columns.
func (t *table) findAll(key string, columns []string) (found []int, err error) {
	for _, column := range columns {
		i, err := t.find(key, column)
		if err != nil {
			return nil, err
		}
		if slices.Contains(found, i) {
			return nil, strict.Errorf(key, "the column %s is given twice", quote(column))
		}
		found = append(found, i)
	}
	return found, nil
}

// columns returns the columns that pass a test.
func (t *table) columns(test func(column int) bool) (found []int) {
	for i := range t.names {
		if test(i) {
			found = append(found, i)
		}
	}
	return found
}

// argument returns a column as an option would give it.
func (t *table) argument(column int) string {
	if name := t.names[column]; name == "" || slices.Index(t.names, name) != column {
		return strconv.Itoa(column + 1)
	}
	return quote(t.titles[column])
}

// list names columns within a sentence.
func (t *table) list(columns []int) string {
	const most = 8
	var names []string
	for _, i := range columns[:min(len(columns), most)] {
		if t.names[i] == "" {
			names = append(names, fmt.Sprint("column ", i+1))
		} else {
			names = append(names, quote(t.titles[i]))
		}
	}
	if len(columns) > most {
		names = append(names, fmt.Sprint(len(columns)-most, " more"))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

// errorAt places an error at a column of the present row, or at the whole row if column is negative.
func (t *table) errorAt(column int, err error) *sheet.Error {
	e := &sheet.Error{File: t.file, Line: t.Line(), Err: withAdvice(err)}
	if column >= 0 {
		e.Column = fmt.Sprintf("%.80s", sheet.Plain(t.titles[column]))
		if e.Column == "" {
			e.Column = fmt.Sprint("column ", column+1)
		}
	}
	return e
}

// logRows shows an access log as a table.
type logRows struct{ *accesslog.Reader }

var logColumns = []string{"time", "client", "user", "method", "path", "status", "referer", "user_agent"}

func openAccessLog(f File) (*table, error) {
	r, err := accesslog.NewReader(f.Name, bytes.NewReader(f.Data))
	if err != nil {
		return nil, err
	}
	t := newTable(f.Name, logRows{r}, logColumns)
	t.known = &layout{name: "an access log", time: "time", kind: events}
	return t, nil
}

func (r logRows) Text(column int) string {
	e := r.Entry()
	switch logColumns[column] {
	case "time":
		return e.Time.UTC().Format(time.RFC3339Nano)
	case "client":
		return e.Client
	case "user":
		return e.User
	case "method":
		return e.Method
	case "path":
		path, _, _ := strings.Cut(e.Target, "?")
		return path
	case "status":
		return strconv.Itoa(e.Status)
	case "referer":
		return e.Referer
	}
	return e.UserAgent
}
