package formula

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/expr-lang/expr/file"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// impliedProduct finds 2t, 2 pi, 3(t+1) and (t+1)(t+2). The number is matched whole, so that 1e3 is not taken for 1*e3.
var impliedProduct = regexp.MustCompile(`(\b\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|\)|\b(?:t|pi)\b) *((?:[a-df-z][a-z]*|exp|e)\b|\()`)

// withUnit finds a number and the word after it, such as 200ms or 1%.
var withUnit = regexp.MustCompile(`\b(\d+(?:\.\d+)?) *(\pL+\b|% *(?:$|[&|)]))`)

// unitError returns an error about the first number that has a unit, or nil if none has.
func (c *compiler) unitError() error {
	for _, m := range withUnit.FindAllStringSubmatchIndex(c.source, -1) {
		number, word := c.source[m[2]:m[3]], c.source[m[4]:m[5]]
		x, _ := strconv.ParseFloat(number, 64) // The pattern admits only numbers.
		unit := units.TimeUnit(word)
		var hint string
		switch inMilliseconds := strings.Contains(c.source, "_ms"); {
		case word[0] == '%':
			hint = fmt.Sprintf("write %.10g for %s%%", x/100, number)
		case unit == 0 || slices.Contains(c.names, word):
			continue
		case inMilliseconds:
			hint = fmt.Sprintf("write %.10g, since a name that ends in _ms is in milliseconds", x*unit.Seconds()*1e3)
		default:
			hint = fmt.Sprintf("write %.10g for %s%s, in seconds", x*unit.Seconds(), number, word)
		}
		return pointAt(c.source, utf8.RuneCountInString(c.source[:m[4]]), "leave out the unit: "+hint)
	}
	return nil
}

// dividesBy reports whether source has a slash before a name.
func dividesBy(source, name string) bool {
	return strings.Contains(strings.ReplaceAll(source, " ", ""), "/"+name)
}

// perSecondHint says what to write in place of /s or /min.
func perSecondHint(word string, unit time.Duration) string {
	if unit == time.Second {
		return "leave out /" + word
	}
	return fmt.Sprintf("write /%g for /%s", unit.Seconds(), word)
}

// didYouMean returns a clause with the known word that is likely meant, or "" if none is near.
func didYouMean(word string, known []string) string {
	if likely := strict.Likely(word, known); likely != "" {
		return "; did you mean " + likely + "?"
	}
	return ""
}

// syntaxError rewords the parser's complaint for someone who is writing mathematics.
func syntaxError(source string, err error) error {
	for _, m := range impliedProduct.FindAllStringSubmatchIndex(source, -1) {
		left, right := source[m[2]:m[3]], source[m[4]:m[5]]
		if infixOperators[right] == nil && right != "if" {
			message := fmt.Sprintf("an operator is missing; to multiply, write %s*%s", left, right)
			return pointAt(source, utf8.RuneCountInString(source[:m[4]]), message)
		}
	}
	syntax, ok := errors.AsType[*file.Error](err)
	switch {
	case !ok:
		return err
	case strings.HasSuffix(syntax.Message, "EOF"):
		return pointAt(source, utf8.RuneCountInString(source), "the expression ends too soon")
	}
	return pointAt(source, syntax.From, tokenKind.ReplaceAllString(syntax.Message, "$1"))
}

// tokenKind finds the parser's jargon in `unexpected token Bracket(")")`.
var tokenKind = regexp.MustCompile(`token \w+\((".*")\)`)

// pointAt returns message above the stretch of source around the given rune, with a caret under it.
func pointAt(source string, position int, message string) error {
	const context = 40 // runes on each side
	runes := []rune(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, source))
	position = min(max(position, 0), len(runes))
	from, to := max(position-context, 0), min(position+context, len(runes))
	return fmt.Errorf("%s\n    %s\n    %*s", message, string(runes[from:to]), position-from+1, "^")
}
