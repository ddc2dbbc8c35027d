package match

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
)

// A pattern is exact, or a prefix if it ends in *.
type pattern string

func (p pattern) fits(text []byte) bool {
	if prefix, isPrefix := strings.CutSuffix(string(p), "*"); isPrefix {
		return bytes.HasPrefix(text, []byte(prefix))
	}
	return string(text) == string(p)
}

func (p pattern) exact() bool { return !strings.HasSuffix(string(p), "*") }

// covers reports whether p fits all that q fits.
func (p pattern) covers(q pattern) bool { return p == q || !p.exact() && p.fits([]byte(q)) }

// Paths are patterns of paths. A path fits them if it fits any.
type Paths []pattern

// CompilePaths checks paths that are exact, or prefixes if they end in *.
func CompilePaths(texts []string) (Paths, error) {
	var paths Paths
	for i, text := range texts {
		path, err := compilePath(text)
		if err != nil {
			return nil, strict.At(fmt.Sprintf("[%d]", i), err)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func compilePath(text string) (pattern, error) {
	text = strings.TrimSpace(text) // a request spells a space as %20, so this one was typed by mistake
	switch {
	case text != "*" && !strings.HasPrefix(text, "/"):
		return "", fmt.Errorf("must begin with /, as in /%s", text)
	case strings.Contains(strings.TrimSuffix(text, "*"), "*"):
		return "", errors.New("can have * only at its end, where it makes the path a prefix")
	case strings.Contains(text, "?"):
		return "", errors.New("is compared without the query, so it cannot contain ?")
	}
	return pattern(PlainPath([]byte(text))), nil
}

// Fit reports whether a request's path, without its query or percent-encoding, fits any of the patterns.
func (ps Paths) Fit(path []byte) bool {
	return slices.ContainsFunc(ps, func(p pattern) bool { return p.fits(path) })
}

// all reports whether ps fit every path.
func (ps Paths) all() bool { return slices.Contains(ps, "*") }

// cover reports whether ps fit all that other fits.
func (ps Paths) cover(other pattern) bool {
	if other == "*" {
		other = "/*" // every path begins with a slash
	}
	return slices.ContainsFunc(ps, func(p pattern) bool { return p.covers(other) })
}

func (ps Paths) String() string {
	texts := make([]string, len(ps))
	for i, p := range ps {
		texts[i] = string(p)
	}
	return strings.Join(texts, " or ")
}

// PlainPath returns a path in the form in which it is matched. It undoes percent-encoding that is well formed, and
// removes the spare leading slashes that clients leave when they join a base URL and a path.
func PlainPath(path []byte) []byte {
	for bytes.HasPrefix(path, []byte("//")) {
		path = path[1:]
	}
	if bytes.IndexByte(path, '%') >= 0 {
		if decoded, err := url.PathUnescape(string(path)); err == nil {
			return []byte(decoded)
		}
	}
	return path
}
