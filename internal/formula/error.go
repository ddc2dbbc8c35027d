package formula

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/expr-lang/expr/file"
)

// impliedProduct finds 2t, 2 pi, 3(t+1) and (t+1)(t+2). The number is matched whole, so that 1e3 is not taken for 1*e3.
var impliedProduct = regexp.MustCompile(`(\b\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|\)|\b(?:t|pi)\b) *((?:[a-df-z][a-z]*|exp|e)\b|\()`)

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
