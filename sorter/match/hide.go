package match

import (
	"cmp"
	"slices"
	"strconv"
)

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
	earlier := hiderIndex{filed: map[hiderKey][]*Matcher{}}
	for i, m := range matchers {
		if m == nil {
			continue
		}
		traits := m.traits()
		if HiddenBy(earlier.candidates(m, traits), m) >= 0 {
			return i
		}
		earlier.add(m, traits)
	}
	return -1
}

// A trait is an exact value that a matcher asks for. A matcher can hide only those that have all its traits.
type trait struct {
	// place names where the value is. The zero trait, which has none, belongs to every matcher.
	place string
	value string
}

func (m *Matcher) traits() []trait {
	traits := []trait{{}}
	if m.taskID != "" {
		traits = append(traits, trait{"task", m.taskID})
	}
	for _, c := range m.conditions {
		if c.value.exact() {
			traits = append(traits, trait{c.text, string(c.value)})
		}
	}
	for i, level := range m.topic {
		if !isWildcard(level) {
			traits = append(traits, trait{"level " + strconv.Itoa(i), level})
		}
	}
	return traits
}

// A hiderIndex files each matcher under each of its paths and one of its traits, so that a file of many flows
// does not need a comparison for each pair.
type hiderIndex struct {
	filed map[hiderKey][]*Matcher
	// prefixLengths has the lengths, without the *, of the paths that are prefixes.
	prefixLengths []int
}

type hiderKey struct {
	path  pattern
	trait trait
}

// add files a matcher under the trait that has the fewest others.
func (h *hiderIndex) add(m *Matcher, traits []trait) {
	for _, path := range m.paths {
		rarest := slices.MinFunc(traits, func(a, b trait) int {
			return cmp.Compare(len(h.filed[hiderKey{path, a}]), len(h.filed[hiderKey{path, b}]))
		})
		key := hiderKey{path, rarest}
		h.filed[key] = append(h.filed[key], m)
		if length := len(path) - 1; !path.exact() && !slices.Contains(h.prefixLengths, length) {
			h.prefixLengths = append(h.prefixLengths, length)
		}
	}
}

// candidates returns the matchers that may hide a part of m, in no order.
func (h *hiderIndex) candidates(m *Matcher, traits []trait) (found []*Matcher) {
	covering := map[pattern]bool{}
	for _, path := range m.paths {
		if path == "*" {
			path = "/*" // Every path begins with a slash, so either of the two covers the other.
		}
		covering[path] = true
		for _, length := range h.prefixLengths {
			if length <= len(path) {
				covering[path[:length]+"*"] = true
			}
		}
	}
	for path := range covering {
		for _, t := range traits {
			found = append(found, h.filed[hiderKey{path, t}]...)
		}
	}
	return found
}
