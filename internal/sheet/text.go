package sheet

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/klauspost/compress/gzip"
	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// OpenText opens a file as UTF-8. It is gzipped if its name ends in .gz.
func OpenText(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, &Error{File: path, Err: errors.Unwrap(err)}
	}
	text, err := Decode(path, f)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{text, f}, nil
}

// Gzipped reports whether a file's name says that it is.
func Gzipped(name string) bool { return strings.EqualFold(filepath.Ext(name), ".gz") }

// Decode returns a file's contents as UTF-8: unzipped if its name says so, and converted by its byte-order mark.
// If its lines end in a bare carriage return, they get a newline instead.
func Decode(name string, from io.Reader) (_ io.Reader, err error) {
	from = bufio.NewReaderSize(from, 64<<10) // the decoders ask for 4 KiB at a time
	if Gzipped(name) {
		if from, err = gzip.NewReader(from); err != nil {
			return nil, &Error{File: name, Err: err}
		}
	}
	text := bufio.NewReaderSize(transform.NewReader(from, encodings.BOMOverride(transform.Nop)), MaxRow)
	top, _ := text.Peek(MaxRow) // An error comes again when the text is read.
	if bytes.Contains(top, []byte("\n")) || !bytes.Contains(top, []byte("\r")) {
		return text, nil
	}
	return transform.NewReader(text, runes.Map(func(r rune) rune {
		if r == '\r' {
			return '\n'
		}
		return r
	})), nil
}

// Plain keeps a user's text on one line, and free of terminal escapes and of what XML forbids.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}

// AsText stops a spreadsheet from taking a cell for a formula. A number stays as it is.
func AsText(text string) string {
	text = strings.TrimSpace(Plain(text))
	if _, err := strconv.ParseFloat(text, 64); err != nil && strings.IndexAny(text, "=+-@") == 0 {
		return "'" + text
	}
	return text
}
