package queue

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	// A task's log keeps its last maxLines lines, and the first maxLineSize bytes of each.
	maxLines    = 1000
	maxLineSize = 4000
)

// A Log is the end of what a task has logged.
type Log struct {
	Lines []string `json:"lines"`
	// Next is the number of the line after these, counted from 0.
	Next int `json:"next"`
	// Ended says that no more lines will come.
	Ended bool `json:"ended"`
	// ETag is the task's, so that a reader can tell when the id has passed to another task.
	ETag string `json:"etag,omitempty"`
}

// Write adds one entry to the task's log.
func (a *attempt) Write(entry []byte) (int, error) {
	lines := unfold(strings.TrimSuffix(string(entry), "\n"))
	a.mu.Lock()
	defer a.mu.Unlock()
	log := &a.view.lines
	for _, line := range lines {
		log.Lines = append(log.Lines, truncate(line))
	}
	log.Lines = log.Lines[max(len(log.Lines)-maxLines, 0):]
	log.Next += len(lines)
	return len(entry), nil
}

// lastValue fits a log entry whose last value is quoted. Its groups are all before that value, and the value.
var lastValue = regexp.MustCompile(`^(.* \w+=)("(?:[^"\\]|\\.)*")$`)

// unfold returns the lines of a log entry. If its last value has several lines, as a traceback does, the later ones
// follow as they are. They are indented, so that none can pass for an entry.
func unfold(entry string) []string {
	if !strings.Contains(entry, `\n`) {
		return []string{entry}
	}
	parts := lastValue.FindStringSubmatch(entry)
	if parts == nil {
		return []string{entry}
	}
	value, err := strconv.Unquote(parts[2])
	if err != nil {
		return []string{entry}
	}
	first, rest, _ := strings.Cut(value, "\n")
	lines := []string{parts[1] + strconv.Quote(first)}
	for line := range strings.Lines(rest) {
		lines = append(lines, "    "+strings.Map(printable, strings.TrimRight(line, "\r\n")))
	}
	return lines
}

// printable turns a control character, which could steer a terminal, into a space.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}

// truncate cuts a text down to maxLineSize bytes.
func truncate(text string) string {
	if len(text) <= maxLineSize {
		return text
	}
	return strings.ToValidUTF8(text[:maxLineSize], "") + "…"
}
