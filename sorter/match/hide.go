package match

import "slices"

// The first matcher that fits a request takes it. So an earlier matcher can hide a later one, which then takes nothing.

// hidesPart reports whether m fits every request that other fits with one of its methods and paths.
func (m *Matcher) hidesPart(other *Matcher, method string, path pattern) bool {
	if !m.paths.cover(path) || !slices.Contains(m.methods, method) || m.grpc != other.grpc || m.namesNoCall() {
		return false
	}
	if m.carrier != other.carrier || !m.topic.covers(other.topic) {
		return false
	}
	for _, c := range m.conditions {
		implies := func(o condition) bool { return o.text == c.text && c.value.covers(o.value) }
		if !slices.ContainsFunc(other.conditions, implies) {
			return false
		}
	}
	return m.taskID == "" || m.taskID == other.taskID
}

// HiddenBy returns the smallest index i such that earlier[:i+1] take every request that m fits. It returns -1 if
// the earlier matchers leave some request to m. A nil matcher takes nothing.
func HiddenBy(earlier []*Matcher, m *Matcher) int {
	last := -1
	for _, path := range m.paths {
		for _, method := range m.methods {
			i := slices.IndexFunc(earlier, func(e *Matcher) bool { return e != nil && e.hidesPart(m, method, path) })
			if i < 0 {
				return -1
			}
			last = max(last, i)
		}
	}
	return last
}

// Hides reports whether m fits every request that other fits.
func (m *Matcher) Hides(other *Matcher) bool { return HiddenBy([]*Matcher{m}, other) >= 0 }

// HidesSome reports whether m hides at least one of the methods and paths of other.
func (m *Matcher) HidesSome(other *Matcher) bool {
	return slices.ContainsFunc(other.paths, func(path pattern) bool {
		return slices.ContainsFunc(other.methods, func(method string) bool { return m.hidesPart(other, method, path) })
	})
}

// FirstHidden returns the index of the first matcher that the earlier ones hide, or -1. It skips
// nil matchers.
func FirstHidden(matchers []*Matcher) int {
	// An exact path hides no other path, so indexing such matchers by path spares most comparisons.
	byPath := map[pattern][]*Matcher{}
	var withPrefix []*Matcher
	for i, m := range matchers {
		if m == nil {
			continue
		}
		earlier := withPrefix
		for _, path := range m.paths {
			earlier = append(earlier, byPath[path]...) // this writes beyond the length of withPrefix, which stays as it was
		}
		if HiddenBy(earlier, m) >= 0 {
			return i
		}
		if !m.paths.exact() {
			withPrefix = append(withPrefix, m)
			continue
		}
		for _, path := range m.paths {
			byPath[path] = append(byPath[path], m)
		}
	}
	return -1
}
