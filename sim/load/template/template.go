// Package template fills in the Go templates of a load test's requests, with the values of one visit.
//
// It serves the deviceflow command, and its names may change in any release.
package template

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	gotemplate "text/template"
	"text/template/parse"

	"github.com/simdc/deviceflow/internal/strict"
)

// A Text is a template, or bytes that never change.
type Text struct {
	literal  []byte
	template *gotemplate.Template
	scope    Scope
	// size is the length of the template's source.
	size int
	// parts, if not nil, write what the template would, but faster.
	parts []part
	// unquoted has the columns whose cells stand in JSON without quotes.
	unquoted []int
}

// Literal returns a text that is always data.
func Literal(data []byte) *Text { return &Text{literal: data} }

// AroundDevice returns a text that has the device's name between each two pieces.
func AroundDevice(pieces [][]byte, in Context) *Text {
	if len(pieces) == 1 {
		return Literal(pieces[0])
	}
	return &Text{parts: []part{func(dst []byte, d *dot) []byte {
		escaped := in.escape(d.Device)
		dst = append(dst, pieces[0]...)
		for _, piece := range pieces[1:] {
			name := escaped
			if in == JSON && !bytes.HasSuffix(dst, []byte(`"`)) { // The recorded name was a number.
				name = jsonValue(d.Device)
			}
			dst = append(append(dst, name...), piece...)
		}
		return dst
	}}}
}

// Parse checks a template against a scope. Errors call it name.
func Parse(name, source string, scope Scope, in Context) (*Text, error) {
	if !strings.Contains(source, "{{") {
		return Literal([]byte(source)), nil
	}
	parsed, err := gotemplate.New(name).Funcs(functions).Option("missingkey=error").Parse(source)
	if err != nil {
		return nil, err
	}
	if err := scope.check(source); err != nil {
		return nil, err
	}
	t := &Text{template: parsed, scope: scope, size: len(source)}
	escaper := escaper{context: in}
	escaper.list(parsed.Root)
	for column, name := range scope.Columns {
		if slices.Contains(escaper.unquoted, name) {
			t.unquoted = append(t.unquoted, column)
		}
	}

	var trial Values
	trial.Reset(&Visit{Row: make([]string, len(scope.Columns)), Kept: make([]string, len(scope.Kept))}, 0)
	trial.dot.scope = scope
	// After an error the trial's values may be at fault. If a visit's own values fail too, Append reports that.
	if parsed.Execute(io.Discard, &trial.dot) == nil {
		t.parts = scope.directParts(parsed.Root)
	}
	return t, nil
}

var (
	actionPattern = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	// namePattern captures Data or Kept, and the name after it.
	namePattern = regexp.MustCompile(`\.(Data|Kept)\.([\pL\pN_]+)`)
)

// names returns the names that a template's source takes from .Data or from .Kept.
func names(source, from string) (found []string) {
	for _, action := range actionPattern.FindAllString(source, -1) {
		for _, match := range namePattern.FindAllStringSubmatch(action, -1) {
			if match[1] == from {
				found = append(found, match[2])
			}
		}
	}
	return found
}

// Columns returns the columns of the table that a template's source names.
func Columns(source string) []string { return names(source, "Data") }

// check refuses a name that the scope lacks, even in a branch that the first visit would not take.
func (s Scope) check(source string) error {
	for _, name := range Columns(source) {
		switch {
		case s.Columns == nil:
			return fmt.Errorf(".Data.%s needs a table of devices; give one with --devices FILE", name)
		case !slices.Contains(s.Columns, name):
			return fmt.Errorf("the table of devices has no column %s; %s", name, suggest(".Data.", name, s.Columns))
		}
	}
	for _, name := range names(source, "Kept") {
		switch {
		case len(s.Kept) == 0:
			return fmt.Errorf("no earlier step keeps a value for .Kept.%s", name)
		case !slices.Contains(s.Kept, name):
			return fmt.Errorf("no earlier step keeps %s; %s", name, suggest(".Kept.", name, s.Kept))
		}
	}
	return nil
}

func suggest(prefix, name string, known []string) string {
	if likely := strict.Likely(name, known); likely != "" {
		return "did you mean " + prefix + likely + "?"
	}
	return fmt.Sprintf("there are %.200q", strings.Join(known, ", "))
}

// Varies reports whether the text is a template.
func (t *Text) Varies() bool { return t.template != nil || t.parts != nil }

// SourceSize returns the length of a template's source, in bytes.
func (t *Text) SourceSize() int { return t.size }

// Needs returns the columns that the text writes whatever they hold, with no `if` or `or` to allow for an empty cell.
func (t *Text) Needs() (columns []int) {
	if t.template == nil {
		return nil
	}
	for _, node := range t.template.Root.Nodes {
		if action, ok := node.(*parse.ActionNode); ok && action.Pipe.Cmds[0].Args[0].String() != "or" {
			for _, name := range Columns(action.String()) {
				columns = append(columns, slices.Index(t.scope.Columns, name))
			}
		}
	}
	return columns
}

// Unquoted returns the columns whose cells the text writes as JSON values, such as numbers.
func (t *Text) Unquoted() []int { return t.unquoted }

// Render returns the text, filled in. It may reuse *scratch for that. The caller must not change the result.
func (t *Text) Render(scratch *[]byte, v *Values) (_ []byte, err error) {
	if !t.Varies() {
		return t.literal, nil
	}
	*scratch, err = t.Append((*scratch)[:0], v)
	return *scratch, err
}

// Append appends the text, filled in.
func (t *Text) Append(dst []byte, v *Values) ([]byte, error) {
	if !t.Varies() {
		return append(dst, t.literal...), nil
	}
	if t.parts != nil {
		for _, appendPart := range t.parts {
			dst = appendPart(dst, &v.dot)
		}
		return dst, nil
	}
	v.dot.scope = t.scope
	out := bytes.NewBuffer(dst)
	if err := t.template.Execute(out, &v.dot); err != nil {
		const known = ".Seq, .Round, .Device, .Data.COLUMN, .Kept.NAME, .Int LO HI, .Float, .Normal MEAN SD, .Hex N, .UUID, " +
			".Pick A B …, and .Time"
		return dst, fmt.Errorf("%w (there are %s)", err, known)
	}
	return out.Bytes(), nil
}
