package match

// A Rule is one row of a Table.
type Rule struct {
	Matcher *Matcher
	// Wanted are the values that will be asked of a message which the rule takes. Any of them may be nil.
	Wanted []*Locator
}

// A Table finds the first rule that fits a message. Rules with exact paths are indexed by path, so thousands of
// them cost no more than one. A Table does not change, and is safe for concurrent use.
type Table struct {
	matchers []*Matcher
	// byPath and withPrefix have ascending indexes into matchers. Each matcher is in one of the two.
	byPath     map[string][]int
	withPrefix []int
	// fields has, for each format, all the paths that the rules look for in payloads.
	fields [formatCount]fieldTree
}

// NewTable returns a table of the rules, in their order.
func NewTable(rules []Rule) *Table {
	t := &Table{byPath: map[string][]int{}}
	for i, rule := range rules {
		t.matchers = append(t.matchers, rule.Matcher)
		t.addFields(rule)
		if !rule.Matcher.paths.exact() {
			t.withPrefix = append(t.withPrefix, i)
			continue
		}
		for _, path := range rule.Matcher.paths {
			t.byPath[string(path)] = append(t.byPath[string(path)], i)
		}
	}
	return t
}

func (t *Table) addFields(rule Rule) {
	if rule.Matcher.taskID != "" {
		t.fields[jsonFormat].add(taskIDPath)
	}
	for _, l := range rule.Wanted {
		t.addPaths(l)
	}
	for _, c := range rule.Matcher.conditions {
		t.addPaths(c.Locator)
	}
}

func (t *Table) addPaths(l *Locator) {
	if l == nil {
		return
	}
	for _, path := range l.paths {
		t.fields[path.format].add(path)
	}
}

// Find returns the index of the first rule that fits c, or -1. From now until [Candidate.ForgetTable], a pass over
// the payload of c looks for the fields of all the table's rules at once.
func (t *Table) Find(c *Candidate) int {
	c.table = t
	// Merge the two ascending lists. The swap puts the lowest index that is left at the front of next.
	next, other := t.byPath[string(c.Path)], t.withPrefix
	for len(next)+len(other) > 0 {
		if len(next) == 0 || len(other) > 0 && other[0] < next[0] {
			next, other = other, next
		}
		if t.matchers[next[0]].fits(c) {
			return next[0]
		}
		next = next[1:]
	}
	return -1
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
