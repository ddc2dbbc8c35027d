package task

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
)

// A Goal is the value that a metric is to reach. It has one of its fields. A file may give Value alone.
type Goal struct {
	// Value is reached from the side that the metric's name suggests.
	Value   *float64 `json:"value,omitempty"`
	AtLeast *float64 `json:"at_least,omitempty"`
	AtMost  *float64 `json:"at_most,omitempty"`

	// malformed is the error in the text that Shorthand was given.
	malformed error
}

// Shorthand reads Value alone.
func (g *Goal) Shorthand(text string) {
	value, err := strconv.ParseFloat(text, 64)
	*g = Goal{Value: &value}
	if err != nil {
		g.malformed = fmt.Errorf("must be a number such as 0.8, or {at_most: 0.3}, not %.40q", text)
	}
}

// MarshalJSON writes Value alone if that is what the goal has.
func (g Goal) MarshalJSON() ([]byte, error) {
	if g.Value != nil {
		return json.Marshal(g.Value)
	}
	type withoutMethods Goal
	return json.Marshal(withoutMethods(g))
}

// lowerIsBetter fits the names of the metrics that fall as a model learns.
var lowerIsBetter = regexp.MustCompile(`loss|error|perplexity|entropy|(^|[^a-z])(r?mse|mae|mape|nll|ppl|wer|cer|err)($|[^a-z])`)

// Bound returns the value that a metric is to reach, and whether it is to fall to it.
func (g Goal) Bound(metric string) (value float64, atMost bool) {
	switch {
	case g.AtLeast != nil:
		return *g.AtLeast, false
	case g.AtMost != nil:
		return *g.AtMost, true
	default:
		return *g.Value, lowerIsBetter.MatchString(strings.ToLower(metric))
	}
}

func (g Goal) check() error {
	given := slices.DeleteFunc([]*float64{g.Value, g.AtLeast, g.AtMost}, func(value *float64) bool { return value == nil })
	switch {
	case g.malformed != nil:
		return g.malformed
	case len(given) != 1:
		return errors.New("give a number such as 0.8, or one of at_least and at_most")
	case math.IsNaN(*given[0]) || math.IsInf(*given[0], 0):
		return fmt.Errorf("must be a finite number, not %v", *given[0])
	}
	return nil
}

func (t *Task) checkTarget() error {
	for _, metric := range slices.Sorted(maps.Keys(t.Target)) {
		if err := t.Target[metric].check(); err != nil {
			return strict.At("target."+metric, err)
		}
	}
	return nil
}
