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

// MaxCores limits the cores of a machine, and of a task.
const MaxCores = 1 << 20

// huge limits other numbers, so that no product of a few of them overflows.
const huge = 1e18

// CheckRange returns an error at the given key if a value is outside a range.
func CheckRange[T cmp.Ordered](key string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return strict.Errorf(key, "must be from %v to %v, not %v", least, most, value)
}

// CheckDuration returns an error at the given key if d is shorter than least, or longer than [MaxDuration].
func CheckDuration(key string, d Duration, least time.Duration) error {
	return CheckRange(key, d, Duration(least), MaxDuration)
}

// CheckNotNegative returns an error at the given key if x is below zero, or absurdly large.
func CheckNotNegative(key string, x float64) error { return CheckRange(key, x, 0, huge) }

// CheckPositive is like [CheckNotNegative], but also refuses zero.
func CheckPositive(key string, x float64) error {
	if x == 0 {
		return strict.Errorf(key, "give a number above zero")
	}
	return CheckRange(key, x, 1/huge, huge)
}

// CheckEach calls check for the items of a list until one fails, and returns that error at key[INDEX].
func CheckEach[T any](key string, items []T, check func(item T) error) error {
	for i, item := range items {
		if err := check(item); err != nil {
			return strict.At(fmt.Sprintf("%s[%d]", key, i), err)
		}
	}
	return nil
}
