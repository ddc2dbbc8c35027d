package match

import (
	"slices"
	"strings"
)

// A Rule is one row of a Table.
type Rule struct {
	Matcher *Matcher
	// Wanted are the values that will be asked of a message which the rule takes. Any of them may be nil.
	Wanted []*Locator
}

// A Table finds the first rule that fits a message. Rules are indexed by their paths and by the values of their last tests,
// so thousands of them cost little more than one. A Table does not change, and is safe for concurrent use.
type Table struct {
	matchers []*Matcher
	// byPath and byPrefix list families in the rules' order. A family is listed once for each of its paths.
	byPath, byPrefix map[string][]*family
	// prefixLengths has the lengths of the keys of byPrefix.
	prefixLengths []int
	fields        fieldTrees
}

// NewTable returns a table of the rules, in their order.
func NewTable(rules []Rule) *Table {
	t := &Table{byPath: map[string][]*family{}, byPrefix: map[string][]*family{}}
	known := families{}
	for i, rule := range rules {
		t.matchers = append(t.matchers, rule.Matcher)
		t.fields.addRule(rule)
		if rule.Matcher.Messages() {
			// A stream is picked before its payloads are known, so the last test may not apply.
			t.addFamily(&family{first: i, model: rule.Matcher})
		} else if f := known.add(i, rule.Matcher); f != nil {
			t.addFamily(f)
		}
	}
	return t
}

func (t *Table) addFamily(f *family) {
	for _, path := range f.model.paths {
		text, isPrefix := strings.CutSuffix(string(path), "*")
		if !isPrefix {
			t.byPath[text] = append(t.byPath[text], f)
			continue
		}
		t.byPrefix[text] = append(t.byPrefix[text], f)
		if !slices.Contains(t.prefixLengths, len(text)) {
			t.prefixLengths = append(t.prefixLengths, len(text))
		}
	}
}

// fieldTrees has, for each format, all the paths that a table's rules look for in payloads.
type fieldTrees [formatCount]fieldTree

func (t *fieldTrees) addRule(rule Rule) {
	if rule.Matcher.taskID != "" {
		t[jsonFormat].add(taskIDPath)
	}
	for _, l := range rule.Wanted {
		t.addPaths(l)
	}
	for _, c := range rule.Matcher.conditions {
		t.addPaths(c.Locator)
	}
}

func (t *fieldTrees) addPaths(l *Locator) {
	if l == nil {
		return
	}
	for _, path := range l.paths {
		t[path.format].add(path)
	}
}

// Find returns the index of the first rule that fits c, or -1. From now until [Candidate.ForgetTable], a pass over
// the payload of c looks for the fields of all the table's rules at once.
func (t *Table) Find(c *Candidate) int {
	c.tableFields = &t.fields
	lists := append(make([][]*family, 0, usualLists), t.byPath[string(c.Path)])
	for _, length := range t.prefixLengths {
		if length > len(c.Path) {
			continue
		}
		if list := t.byPrefix[string(c.Path[:length])]; list != nil {
			lists = append(lists, list)
		}
	}
	return firstRule(lists, func(f *family) int {
		if !f.model.fitsHead(c) {
			return noRule
		}
		return f.lookUp(c)
	})
}

// FindPreflight returns the index of the first rule that might take the request which a browser's preflight
// announces, or -1. A preflight shows only that request's method and path.
func (t *Table) FindPreflight(method, path []byte) int {
	for i, m := range t.matchers {
		if !m.grpc && !m.Messages() && m.paths.Fit(path) && m.hasMethod(method) {
			return i
		}
	}
	return -1
}
