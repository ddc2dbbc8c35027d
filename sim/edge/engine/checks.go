package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
)

// MaxDuration limits every time in a scenario.
const MaxDuration = Duration(365 * 24 * time.Hour)

// MaxFile limits a scenario, and each file that is imported.
const MaxFile Size = 16 << 20

// huge limits other numbers, so that no product of a few of them overflows.
const huge = 1e18

// Within refuses a value outside a range, as the fault of the given key.
func Within[T cmp.Ordered](key string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return strict.Errorf(key, "must be from %v to %v, not %v", least, most, value)
}

// Lasting refuses a time that is too short, or longer than MaxDuration.
func Lasting(key string, d Duration, least time.Duration) error {
	return Within(key, d, Duration(least), MaxDuration)
}

// NotNegative refuses a number below zero, or beyond all reason.
func NotNegative(key string, x float64) error { return Within(key, x, 0, huge) }

// Positive is NotNegative for a number that must be given.
func Positive(key string, x float64) error {
	if x == 0 {
		return strict.Errorf(key, "give a number above zero")
	}
	return Within(key, x, 1/huge, huge)
}

// Each checks the items of a list, and places the first error under key.
func Each[T any](key string, items []T, check func(item T) error) error {
	for i, item := range items {
		if err := check(item); err != nil {
			return strict.At(fmt.Sprintf("%s[%d]", key, i), err)
		}
	}
	return nil
}
