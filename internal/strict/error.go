package strict

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a fault at a known place in a document.
type Error struct {
	File string // empty unless the error came from Decode or Locate
	Line int    // from 1; 0 when unknown
	Path string // such as flows[0].strategy.curves[0].f; empty for the whole document
	Err  error
}

// Error reads "file:line: path: cause", less the parts that are unknown.
func (e *Error) Error() string {
	var place string
	switch {
	case e.File != "" && e.Line > 0:
		place = fmt.Sprintf("%s:%d: ", e.File, e.Line)
	case e.File != "":
		place = e.File + ": "
	case e.Line > 0:
		place = fmt.Sprintf("line %d: ", e.Line)
	}
	if e.Path != "" {
		place += e.Path + ": "
	}
	return place + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// At places err under key, such as "f" or "curves[0]". Nested calls build a path from the inside
// out. At returns nil for a nil error.
func At(key string, err error) error {
	if err == nil {
		return nil
	}
	e := asError(err)
	if key != "" && e.Path != "" && e.Path[0] != '[' {
		key += "."
	}
	e.Path = key + e.Path
	return e
}

// Errorf formats an error and places it under key.
func Errorf(key, format string, args ...any) error {
	return At(key, fmt.Errorf(format, args...))
}

// asError returns err as an *Error that the caller may change.
func asError(err error) *Error {
	if e, ok := err.(*Error); ok { //nolint:errorlint // unwrapping would lose the wrapper's words
		clone := *e
		return &clone
	}
	return &Error{Err: err}
}

func errorOnLine(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

// Nearest returns the known word that is the fewest edits from word, whatever their letter case.
// The first wins a tie. It returns "" only when nothing is known.
func Nearest(word string, known []string) string {
	nearest, _ := nearestWithEdits(word, known)
	return nearest
}

// Likely returns the known word that word is likely a slip for, or "" if all are too far from it to be of help.
func Likely(word string, known []string) string {
	nearest, edits := nearestWithEdits(word, known)
	if edits > min(1+len(clip(word))/3, len(nearest)) || edits >= len(word) && len(word) > 1 {
		return ""
	}
	return nearest
}

func nearestWithEdits(word string, known []string) (nearest string, fewest int) {
	word = strings.ToLower(clip(word))
	for i, candidate := range known {
		edits := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if len(word) > 2 && strings.HasPrefix(strings.ToLower(candidate), word+"_") {
			edits = 1 // it only lacks its unit, or the like
		}
		if i == 0 || edits < fewest {
			nearest, fewest = candidate, edits
		}
	}
	return nearest, fewest
}

// Choose returns the choice that a word spells, whatever its letter case. An empty word stays empty. An error is placed at key.
func Choose[T ~string](key string, word T, choices ...T) (T, error) {
	if word == "" {
		return "", nil
	}
	var names []string
	for _, choice := range choices {
		if strings.EqualFold(string(word), string(choice)) {
			return choice, nil
		}
		names = append(names, string(choice))
	}
	return "", Errorf(key, "expected %s, not %.40q", strings.Join(names, " or "), word)
}

// clip shortens a user's text to what a message can quote.
func clip(text string) string {
	const most = 60
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// FirstError returns the first error that is not nil. It is for a list of checks that do not depend on each other,
// since all of them have run by the time it is called.
func FirstError(errs ...error) error { return cmp.Or(errs...) }
