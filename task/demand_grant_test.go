package task_test

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/tasktest"
)

// A run works its bundles out again from what the pool has granted it.
func TestWhatIsGrantedIsWhatWasNeeded(t *testing.T) {
	base := tasktest.Small(t)
	rapid.Check(t, func(t *rapid.T) {
		some := *base
		some.Fleet = nil
		for i := range rapid.IntRange(1, 3).Draw(t, "grades") {
			e := task.Entry{
				Grade:            fmt.Sprint(i),
				Devices:          rapid.IntRange(1, 9).Draw(t, "devices"),
				BundlesPerDevice: rapid.IntRange(0, 3).Draw(t, "k"),
			}
			e.Bundles = rapid.Ptr(rapid.IntRange(3, 9), true).Draw(t, "bundles")
			some.Fleet = append(some.Fleet, e)
		}
		machine := alloc.Bundle("", float64(rapid.IntRange(1, 32).Draw(t, "cores")), 24e9, 0)
		first, err := some.Demand(t.Context(), machine)
		again, errAgain := some.Demand(t.Context(), first.Need)
		if err != nil || errAgain != nil || machine.Covers(first.Need) && !maps.Equal(first.Need, again.Need) {
			t.Fatalf("it needs %v, and then %v (errors: %v, %v)", first.Need, again.Need, err, errAgain)
		}
	})
}
