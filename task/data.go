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
	// Grades has a grade for each fleet entry. The runner fills in their Shares.
	Grades []*fleet.Grade
	// Test has the rows of each dataset's held-out devices, and TestDevices counts those devices.
	Test        []*operator.Rows
	TestDevices int
	// Train has the rows of some of each grade's own devices.
	Train []*operator.Rows
}

// OpenData loads the datasets that the fleet uses. Entries that share a dataset get different devices of it.
func (t *Task) OpenData(ctx context.Context) (*Data, error) {
	d := &Data{}
	dealt := map[string]int{} // This counts the devices of each dataset that entries have taken.
	for _, e := range t.Fleet {
		d.Grades = append(d.Grades, &fleet.Grade{
			Name:     e.Grade,
			Dataset:  e.Dataset,
			First:    dealt[e.Dataset],
			Devices:  e.Devices,
			Tolerate: e.Tolerate,
			Pace:     fleet.Pace{Takes: t.deviceTime(e), AtOnce: e.Slots()},
		})
		dealt[e.Dataset] += e.Devices
	}

	sets := map[string]*dataset.Set{}
	fleetSize := int64(t.Devices())
	for _, g := range d.Grades {
		if sets[g.Dataset] == nil {
			set, err := t.openDataset(ctx, g.Dataset, dealt[g.Dataset])
			if err != nil {
				return nil, err
			}
			sets[g.Dataset] = set
			d.Test = append(d.Test, &set.Test)
			d.TestDevices += set.TestDevices
		}
		g.Data = sets[g.Dataset].Source

		// Each grade is scored in proportion to its size.
		share := int(scoredDevices * int64(g.Devices) / fleetSize)
		rows := dataset.Gather(g.Data, min(max(share, 1), g.Devices), func(i int) int { return g.First + i })
		d.Train = append(d.Train, &rows)
	}
	return d, nil
}

func (t *Task) openDataset(ctx context.Context, name string, devices int) (*dataset.Set, error) {
	spec := t.Datasets[name]
	if spec.CSV != "" {
		spec.CSV = t.Path(spec.CSV)
	}
	set, err := spec.Open(ctx, dataset.Options{Name: name, Devices: devices, ModelSize: t.ModelSize, Seed: t.Seed})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, t.Locate(strict.At("datasets."+name, err))
	}
	return set, nil
}

// deviceTime returns how long one logical device takes, by what the task file says.
func (t *Task) deviceTime(e Entry) (total time.Duration) {
	if e.Times.Logical > 0 {
		return time.Duration(e.Times.Logical)
	}
	for _, op := range t.Operators {
		total += time.Duration(op.With.Compute)
	}
	return total
}
