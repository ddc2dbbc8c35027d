package strict

import (
	"fmt"
	"strings"
)

// A document becomes a tree before any value is checked, at up to a kilobyte for each value, so its bytes do not
// bound its cost. It is therefore also limited in items: the values of JSON, and the separators of YAML.
const (
	maxItems      = 100_000
	maxLargeItems = 500_000
	// bytesPerItem sets the limit of a file that is larger still, which its reader has had to allow.
	bytesPerItem = 8
	// aliasBytesPerItem is how much aliases may add, for each item of the limit.
	aliasBytesPerItem = 16

	maxDepth = 32   // collections within collections
	maxKeys  = 1000 // in one mapping
	maxPath  = 512  // bytes in a key, and in YAML also the keys above it
	maxRun   = 64   // blank lines or < signs in a row, with whose square the YAML lexer's time grows
)

var (
	errTooDeep     = fmt.Errorf("values nest deeper than the limit of %d levels", maxDepth)
	errTooManyKeys = fmt.Errorf("more keys in one place than the limit of %d", maxKeys)
	errLongKey     = fmt.Errorf("this key and those above it are longer than the limit of %d bytes", maxPath)
)

// checkBeforeLexing refuses YAML that would cost the lexer too much, since that cannot be stopped once it has begun.
// Separators in comments and quoted text count too, because only the lexer knows where those are.
func checkBeforeLexing(text string, limit int) error {
	var number, separators, blankLines int
	for line := range strings.Lines(text) {
		number++
		separators += countSeparators(line)
		blankLines++
		if strings.TrimSpace(line) != "" {
			blankLines = 0
		}
		switch {
		case separators > limit:
			return errorOnLine(number, "more lines and punctuation marks than the limit of %d", limit)
		case blankLines > maxRun:
			return errorOnLine(number, "more blank lines in a row than the limit of %d", maxRun)
		case strings.Contains(line, tooManyLessThans):
			return errorOnLine(number, "more < signs in a row than the limit of %d", maxRun)
		}
	}
	return nil
}

var tooManyLessThans = strings.Repeat("<", maxRun+1)

// countSeparators counts the places in a line at which the lexer may make a token, and end the one before.
func countSeparators(line string) int {
	count := strings.Count(line, "- ") + strings.Count(line, "? ")
	for _, c := range []byte(line) {
		if strings.IndexByte("\n\t,:[]{}\"'&*!%@`<|>", c) >= 0 {
			count++
		}
	}
	return count
}
