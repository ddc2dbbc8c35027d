package config

import (
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter/match"
)

// The first flow that fits a request takes it. A flow is hidden if the flows before it take all its requests.

// checkDistinct checks that each flow of a file has an id and some requests of its own, and that they have at most one broker.
func checkDistinct(flows []*Compiled) error {
	ids := make([]string, len(flows))
	matchers := make([]*match.Matcher, len(flows))
	indexByID := map[string]int{}
	var broker upstream.Address
	for i, f := range flows {
		if err := CheckOneBroker(f.Address, broker); err != nil {
			return strict.At(flowKey(i), err)
		}
		if f.Address.MQTT() {
			broker = f.Address
		}
		if first, repeated := indexByID[f.ID]; repeated {
			return strict.At(flowKey(i), strict.Errorf("id", "%s is already the id of %s", f.ID, flowKey(first)))
		}
		indexByID[f.ID] = i
		ids[i] = f.ID
		matchers[i] = f.Matcher
	}
	if i := match.FirstHidden(matchers); i >= 0 {
		return strict.At(flowKey(i), CheckVisible(ids[:i+1], matchers[:i+1], i))
	}
	return nil
}

// CheckVisible checks that the flow at index i is not hidden, and that it hides no later flow. The flows' ids and
// matchers are in the order of matching. A flow that takes no requests has a nil matcher.
func CheckVisible(ids []string, matchers []*match.Matcher, i int) error {
	if hider := match.HiddenBy(matchers[:i], matchers[i]); hider >= 0 {
		if !matchers[hider].Hides(matchers[i]) {
			return strict.Errorf("match", "flow %s and others before it take all these requests between them", ids[hider])
		}
		return strict.Errorf("match", "flow %s comes first and takes all these requests (%v); put the narrower flow first",
			ids[hider], matchers[hider])
	}
	for later := i + 1; later < len(matchers); later++ {
		m := matchers[later]
		if m != nil && matchers[i].HidesSome(m) && match.HiddenBy(matchers[:later], m) >= 0 {
			return strict.Errorf("match", "this would leave no requests for flow %s (%v); change that flow, or narrow this one",
				ids[later], m)
		}
	}
	return nil
}
