package trace

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/sheet"
)

// A condition asks that a cell is a value, or that it is not. A star in the value stands for any text.
type condition struct {
	column, value string
	negated       bool
	// pattern is nil if the value has no star.
	pattern *regexp.Regexp
}

func parseCondition(text string) (condition, error) {
	column, value, found := strings.Cut(text, "=")
	column, negated := strings.CutSuffix(column, "!")
	c := condition{column: strings.TrimSpace(column), value: strings.TrimSpace(value), negated: negated}
	if !found || c.column == "" || strings.ContainsAny(c.column[len(c.column)-1:], "<>") {
		return c, fmt.Errorf("%.60q is not a condition such as method=POST, path=/api/* or status!=404", text)
	}
	if !strings.Contains(c.value, "*") {
		return c, nil
	}
	var err error
	c.pattern, err = regexp.Compile("(?is)^" + strings.ReplaceAll(regexp.QuoteMeta(c.value), `\*`, ".*") + "$")
	return c, err
}

func (c condition) fits(cell string) bool {
	if c.pattern != nil {
		return c.pattern.MatchString(cell)
	}
	return strings.EqualFold(cell, c.value)
}

// A filter keeps the rows that pass all its tests.
type filter []columnTest

// A columnTest has the conditions on one column. A cell passes if it fits none that is negated, and one of any others.
type columnTest struct {
	column     int
	conditions []condition
}

// newFilter returns the filter for the user's conditions, and for those of the layout that are about other columns.
func newFilter(t *table, given []condition, l layout) (f filter, err error) {
	for _, c := range given {
		if f, err = f.with(t, c); err != nil {
			return nil, err
		}
	}
	users := slices.Clone(f)
	for _, text := range l.where {
		c, _ := parseCondition(text) // The layouts' conditions are well formed.
		if !users.tests(slices.Index(t.names, c.column)) {
			if f, err = f.with(t, c); err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

func (f filter) with(t *table, c condition) (filter, error) {
	column, err := t.find("where", c.column)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(f, func(test columnTest) bool { return test.column == column }); i >= 0 {
		f[i].conditions = append(f[i].conditions, c)
		return f, nil
	}
	return append(f, columnTest{column, []condition{c}}), nil
}

// tests reports whether the filter has a condition on a column.
func (f filter) tests(column int) bool {
	return slices.ContainsFunc(f, func(test columnTest) bool { return test.column == column })
}

// rejects returns the first column at which the table's present row fails, or -1 if it is kept.
func (f filter) rejects(t *table) int {
	for _, test := range f {
		if !test.passes(t.Text(test.column)) {
			return test.column
		}
	}
	return -1
}

func (test columnTest) passes(cell string) bool {
	needed, met := false, false
	for _, c := range test.conditions {
		fits := c.fits(cell)
		if c.negated && fits {
			return false
		}
		needed = needed || !c.negated
		met = met || fits
	}
	return met || !needed
}

// describe returns the filter as in: 'method' is GET or POST and 'status' is not 404.
func (f filter) describe(t *table) string {
	var parts []string
	for _, test := range f {
		values := map[bool][]string{}
		for _, c := range test.conditions {
			values[c.negated] = append(values[c.negated], fmt.Sprintf("%.80s", sheet.Plain(c.value)))
		}
		column := t.list([]int{test.column})
		if wanted := values[false]; len(wanted) > 0 {
			parts = append(parts, column+" is "+strings.Join(wanted, " or "))
		}
		if unwanted := values[true]; len(unwanted) > 0 {
			parts = append(parts, column+" is not "+strings.Join(unwanted, " or "))
		}
	}
	return strings.Join(parts, " and ")
}

// A valueSet has the first few different cells of a column, for a message.
type valueSet []string

func (s *valueSet) add(cell string) {
	const most = 12
	if len(*s) < most && !slices.ContainsFunc(*s, func(known string) bool { return strings.EqualFold(known, cell) }) {
		*s = append(*s, strings.Clone(cell))
	}
}

func (s valueSet) String() string {
	var quoted []string
	for _, cell := range s {
		quoted = append(quoted, fmt.Sprintf("%.80q", cell))
	}
	return strings.Join(quoted, ", ")
}
