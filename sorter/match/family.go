package match

import (
	"fmt"
	"math"
)

// A family is the rules of a table that differ only in the exact value which their last test asks for, such as a task's id.
// One look-up serves them all, and reads no more of a message than the first of them would.
type family struct {
	// first is the index of the first of the rules, and model is its matcher.
	first int
	model *Matcher
	// shared has the conditions before the last test.
	shared []condition
	// last locates the value of the last test. It is nil if that is the task's id.
	last *Locator
	// byValue has the index of the first rule that asks for each value. It is nil if the only rule has no such test.
	byValue map[string]int
}

// families has a table's families by all that their rules share.
type families map[familyKey]*family

type familyKey struct {
	grpc    bool
	carrier Carrier
	form    string
}

// lastTest returns the conditions before m's last test, and what that test asks for. Its locator is nil for a task's id.
// It reports whether there is a last test that asks for an exact value. If there is none, it returns all the conditions.
func (m *Matcher) lastTest() (shared []condition, last condition, exact bool) {
	if m.taskID != "" {
		return m.conditions, condition{value: pattern(m.taskID)}, true
	}
	n := len(m.conditions) - 1
	if n < 0 || !m.conditions[n].value.exact() {
		return m.conditions, condition{}, false
	}
	return m.conditions[:n], m.conditions[n], true
}

// describeForm returns a text that is the same for matchers which differ only in the exact value of their last tests.
func (m *Matcher) describeForm() string {
	shared, last, _ := m.lastTest()
	form := fmt.Appendf(nil, "%q %q %q", m.methods, []pattern(m.paths), []string(m.topic))
	for _, required := range shared {
		form = fmt.Appendf(form, " %q %q", required.text, required.value)
	}
	if last.Locator != nil {
		form = fmt.Appendf(form, " %q", last.text)
	}
	return string(form)
}

// add puts a rule into its family. It returns the family if that is new, and otherwise nil.
func (all families) add(index int, m *Matcher) *family {
	shared, last, exact := m.lastTest()
	if !exact {
		return &family{first: index, model: m, shared: shared}
	}
	key, value := familyKey{m.grpc, m.carrier, m.form}, string(last.value)
	known := all[key]
	if known == nil {
		all[key] = &family{first: index, model: m, shared: shared, last: last.Locator, byValue: map[string]int{value: index}}
		return all[key]
	}
	if _, taken := known.byValue[value]; !taken {
		known.byValue[value] = index
	}
	return nil
}

// noRule is the index of a rule that has not been found. It comes after all others.
const noRule = math.MaxInt

// lookUp returns the first rule whose conditions and task fit c, or noRule. The caller has tested all else with the model.
func (f *family) lookUp(c *Candidate) int {
	for _, required := range f.shared {
		if !required.holds(c) {
			return noRule
		}
	}
	index, found := f.first, true
	switch {
	case f.byValue == nil:
	case f.last == nil:
		index, found = f.byValue[c.taskID()]
	default:
		value := c.Value(f.last)
		index, found = f.byValue[string(value)]
		found = found && value != nil
	}
	if !found {
		return noRule
	}
	return index
}

// usualLists is how many lists of families a search has room for without allocating.
const usualLists = 4

// firstRule returns the lowest index that find gives for the families in some lists, or -1. Each list is in the table's order,
// and is used up. The families are tried in that order, and none after a rule that fits, since trying one may read the payload.
func firstRule(lists [][]*family, find func(*family) int) int {
	first := noRule
	for {
		next, lowest := -1, first
		for i, list := range lists {
			if len(list) > 0 && list[0].first < lowest {
				next, lowest = i, list[0].first
			}
		}
		if next < 0 {
			break
		}
		first = min(first, find(lists[next][0]))
		lists[next] = lists[next][1:]
	}
	if first == noRule {
		return -1
	}
	return first
}
