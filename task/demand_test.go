package task

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/alloc"
)

func TestGradesWithoutBundlesFitWhereverOneSlotEachDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		some, least := Task{Ray: "http://ray.invalid"}, 0
		for i := range rapid.IntRange(1, 4).Draw(t, "grades") {
			e := Entry{
				Grade:            fmt.Sprint(i),
				Devices:          rapid.IntRange(1, 9).Draw(t, "devices"),
				BundlesPerDevice: rapid.IntRange(1, 5).Draw(t, "k"),
			}
			some.Fleet = append(some.Fleet, e)
			least += e.BundlesPerDevice
		}
		cluster := func(bundles int) alloc.Amounts { return some.Cluster().Amounts(some.BundleResources(bundles)) }
		before := cluster(least + rapid.IntRange(0, 20).Draw(t, "before"))
		after := cluster(least + rapid.IntRange(0, 3).Draw(t, "after"))
		submitted, err := some.DemandWithin(before)
		granted, _ := submitted.Slack.Trim(submitted.Need, after)
		run, _ := some.DemandWithin(granted)
		if err != nil || !before.Covers(submitted.Need) || !after.Covers(granted) || !granted.Covers(run.Need) {
			t.Fatalf("it needs %v of %v, is granted %v of %v, and takes %v (error: %v)",
				submitted.Need, before, granted, after, run.Need, err)
		}
	})
}
