package task

import (
	"context"

	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/dataset"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// scoredDevices is about how many of the fleet's own devices the model is scored on.
const scoredDevices = 1000

// Data is a task's datasets, dealt out to its fleet.
type Data struct {
	Grades      []*fleet.Grade // one for each entry, without its Shares
	Test, Train []*operator.Rows
	TestDevices int
}

// OpenData loads the datasets that the fleet uses. Entries that share one get different devices of it.
func (t *Task) OpenData(ctx context.Context) (*Data, error) {
	d, needed := &Data{}, map[string]int{}
	for _, e := range t.Fleet {
		pace := fleet.Pace{Takes: t.deviceTime(e), AtOnce: e.Slots()}
		d.Grades = append(d.Grades, &fleet.Grade{Name: e.Grade, Dataset: e.Dataset, First: needed[e.Dataset], Devices: e.Devices, Tolerate: e.Tolerate, Pace: pace})
		needed[e.Dataset] += e.Devices
	}
	sets, all := map[string]*dataset.Set{}, int64(t.Devices())
	for _, g := range d.Grades {
		if sets[g.Dataset] == nil {
			spec := t.Datasets[g.Dataset]
			if spec.CSV != "" {
				spec.CSV = t.Path(spec.CSV)
			}
			set, err := spec.Open(ctx, dataset.Options{Name: g.Dataset, Devices: needed[g.Dataset], ModelSize: t.ModelSize, Seed: t.Seed})
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			} else if err != nil {
				return nil, t.Locate(strict.At("datasets."+g.Dataset, err))
			}
			sets[g.Dataset], d.Test, d.TestDevices = set, append(d.Test, &set.Test), d.TestDevices+set.TestDevices
		}
		g.Data = sets[g.Dataset].Source
		scored := min(g.Devices, max(1, int(int64(scoredDevices)*int64(g.Devices)/all)))
		d.Train = append(d.Train, new(dataset.Gather(g.Data, scored, func(i int) int { return g.First + i })))
	}
	return d, nil
}

// deviceTime returns how long one logical device is said to take.
func (t *Task) deviceTime(e Entry) (total time.Duration) {
	if e.Times.Logical > 0 {
		return time.Duration(e.Times.Logical)
	}
	for _, op := range t.Operators {
		total += time.Duration(op.With.Compute)
	}
	return total
}
