// Package accesslog reads web servers' access logs, in the common and the combined format.
package accesslog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
)

// An Entry is one request. A field that the log leaves out, or gives as a dash, is zero.
type Entry struct {
	Client, User string
	Time         time.Time
	// Method, Target and Protocol are empty if the client did not send a request line.
	Method, Target, Protocol string
	Status                   int
	Bytes                    int64 // of the answer's body
	Referer, UserAgent       string
}

// A Reader goes through the entries of a log. All its errors are of type *sheet.Error.
type Reader struct {
	name       string
	lines      *bufio.Scanner
	timestamps units.TimestampParser

	entry Entry
	line  int
	// unended is set once the scanner has given a line that the file's end cut off.
	unended bool
	err     error
}

// NewReader reads a stream that has a file's name. It is gzipped if that ends in .gz.
func NewReader(name string, from io.Reader) (*Reader, error) {
	text, err := sheet.Decode(name, from)
	if err != nil {
		return nil, err
	}
	r := &Reader{name: name, lines: bufio.NewScanner(text)}
	r.lines.Buffer(make([]byte, 64<<10), sheet.MaxRow)
	r.lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n, line, err := bufio.ScanLines(data, atEOF)
		r.unended = n > 0 && data[n-1] != '\n'
		return n, line, err
	})
	return r, nil
}

// IsLine reports whether a line is an entry of an access log.
func IsLine(line string) bool { return new(Reader).parse(line) == nil }

// Next moves to the next entry. When it returns false, look at Err.
func (r *Reader) Next() bool {
	for r.err == nil && r.lines.Scan() {
		r.line++
		text := strings.TrimSpace(r.lines.Text())
		if text == "" || strings.HasPrefix(text, "```") {
			continue
		}
		err := r.parse(text)
		if err == nil {
			return true
		}
		if r.unended {
			err = sheet.ErrTorn
		}
		r.err = &sheet.Error{File: r.name, Line: r.line, Err: err}
	}
	if err := r.lines.Err(); err != nil && r.err == nil {
		r.err = &sheet.Error{File: r.name, Line: r.line + 1, Err: err}
	}
	return false
}

// Entry returns the present entry, which Next overwrites. Its texts share memory with their whole line.
func (r *Reader) Entry() *Entry { return &r.entry }

// Line returns the line of the present entry, from 1.
func (r *Reader) Line() int { return r.line }

// Err says why Next stopped before the end, or returns nil. It wraps sheet.ErrTorn if only the last line is incomplete.
func (r *Reader) Err() error { return r.err }

var errNoEntry = errors.New(`this is not a line of an access log, such as 10.0.0.1 - - [14/Mar/2027:09:30:00 +0000] "GET / HTTP/1.1" 200 5`)

// parse reads: [virtual host] client identity user [time] "request" status bytes ["referer" "user agent"] [anything].
func (r *Reader) parse(line string) (err error) {
	head, rest, _ := strings.Cut(line, " [")
	stamp, rest, _ := strings.Cut(rest, "] ")
	request, rest, isQuoted := cutQuoted(rest)
	status, rest, _ := strings.Cut(rest, " ")
	size, rest, _ := strings.Cut(rest, " ")
	who := strings.Fields(head)
	if !isQuoted || len(who) == 0 || len(status) != 3 && status != "-" || size == "" {
		return errNoEntry
	}

	e := &r.entry
	*e = Entry{Client: who[max(len(who)-3, 0)]}
	if len(who) > 1 {
		e.User = unlessDash(who[len(who)-1])
	}
	if e.Time, err = r.timestamps.Parse(stamp); err != nil {
		return fmt.Errorf("time: %w", err)
	}
	if e.Status, err = strconv.Atoi(status); err != nil && status != "-" {
		return errNoEntry
	}
	e.Bytes, _ = strconv.ParseInt(size, 10, 64) // A dash is zero.
	e.setRequest(request)
	referer, rest, _ := cutQuoted(rest)
	agent, _, _ := cutQuoted(rest)
	e.Referer, e.UserAgent = unlessDash(referer), unlessDash(agent)
	return nil
}

// setRequest takes a request line apart. Clients of HTTP/0.9 name no protocol, and careless ones leave spaces in the target.
func (e *Entry) setRequest(line string) {
	method, target, _ := strings.Cut(line, " ")
	if target == "" || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "" {
		return
	}
	e.Method, e.Target = method, target
	if i := strings.LastIndex(target, " HTTP/"); i >= 0 {
		e.Target, e.Protocol = target[:i], target[i+1:]
	}
}

// cutQuoted returns the quoted field that text begins with, and what follows the space after it.
// It undoes the escapes of Apache, such as \", and of nginx, such as \x22.
func cutQuoted(text string) (field, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		return "", text, false
	}
	escaped := false
	for i := 1; i < len(text); i++ {
		if text[i] == '\\' {
			escaped = true
			i++
		} else if text[i] == '"' && (i+1 == len(text) || text[i+1] == ' ') { // Old servers did not escape quotes.
			field, rest = text[1:i], text[min(i+2, len(text)):]
			if escaped {
				field = unescape(field)
			}
			return field, rest, true
		}
	}
	return "", text, false
}

func unescape(field string) string {
	if plain, err := strconv.Unquote(`"` + field + `"`); err == nil {
		return plain
	}
	return field
}

func unlessDash(field string) string {
	if field == "-" {
		return ""
	}
	return field
}
