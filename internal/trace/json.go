package trace

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/internal/sheet"
)

// maxKeys limits the columns of JSON Lines, and maxDepth how deep within a line they may lie.
const maxKeys, maxDepth = 200, 3

var errOtherJSON = errors.New("this JSON is no trace: give one object on each line, or what `aws cloudwatch` prints of a metric")

// openJSON opens JSON Lines, or CloudWatch's data as the AWS command line prints it. top is the beginning of text.
func openJSON(f File, text io.Reader, top []byte) (*table, error) {
	r := &jsonLines{file: f.Name, lines: bufio.NewScanner(text)}
	r.lines.Buffer(make([]byte, 64<<10), sheet.MaxRow)
	var titles []string
	for line := range bytes.Lines(skipPreamble(top)) {
		if object := gjson.ParseBytes(line); object.IsObject() && gjson.ValidBytes(line) {
			titles = r.addKeys(titles, object, nil)
		} else if len(titles) == 0 {
			break
		}
	}
	if len(titles) == 0 || slices.Contains(titles, "Datapoints") || slices.Contains(titles, "MetricDataResults") {
		return openCloudWatchJSON(f, text)
	}
	return newTable(f.Name, r, titles), nil
}

// jsonLines shows a file with one object on each line as a table. A key within another has a name such as data.time.
type jsonLines struct {
	file  string
	lines *bufio.Scanner
	// paths has the gjson path of each column.
	paths []string

	object     string
	line, torn int
	err        error
}

// addKeys appends the keys of an object that titles lacks. above has the keys that lead to the object.
func (r *jsonLines) addKeys(titles []string, object gjson.Result, above []string) []string {
	for key, value := range object.ForEach {
		keys := append(slices.Clip(above), key.Str)
		if value.IsObject() && len(keys) < maxDepth {
			titles = r.addKeys(titles, value, keys)
			continue
		}
		if title := strings.Join(keys, "."); len(titles) < maxKeys && !slices.Contains(titles, title) {
			titles = append(titles, title)
			var steps []string
			for _, key := range keys {
				steps = append(steps, gjson.Escape(key))
			}
			r.paths = append(r.paths, strings.Join(steps, "."))
		}
	}
	return titles
}

func (r *jsonLines) Next() bool {
	for r.err == nil && r.lines.Scan() {
		r.line++
		r.object = strings.TrimSpace(r.lines.Text())
		switch {
		case r.object == "" || strings.HasPrefix(r.object, "```"):
		case r.object[0] == '{' && gjson.Valid(r.object):
			return true
		case r.object[0] == '{' && !isBalanced(r.object):
			r.torn++
		default:
			r.err = &sheet.Error{File: r.file, Line: r.line, Err: errors.New("the line is not a JSON object")}
		}
	}
	if err := r.lines.Err(); err != nil && r.err == nil {
		r.err = &sheet.Error{File: r.file, Line: r.line + 1, Err: err}
	}
	return false
}

// isBalanced reports whether a line closes all that it opens, so that its fault is not that it is cut short.
func isBalanced(line string) bool {
	return strings.Count(line, "{") == strings.Count(line, "}") && strings.Count(line, `"`)%2 == 0
}

func (r *jsonLines) Text(column int) string {
	value := gjson.Get(r.object, r.paths[column])
	if value.Type == gjson.Number {
		return value.Raw // It may have more digits than a float64.
	}
	return value.String()
}

func (r *jsonLines) Line() int  { return r.line }
func (r *jsonLines) Err() error { return r.err }
