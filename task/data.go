package task

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/dataset"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

const (
	// scoredDevices is about how many of the fleet's own devices the model is scored on.
	scoredDevices = 1000
	// maxProfiles is the size of the largest table of profiles, in bytes. It leaves room for [profile.MaxRows].
	maxProfiles = 256 << 20
)

// Data is a task's datasets and profiles, dealt out to its fleet.
type Data struct {
	// Grades has a grade for each fleet entry. The runner fills in their Shares.
	Grades []*fleet.Grade
	// Test has the held-out rows of each dataset, in the order in which the grades first use them.
	// TestDevices counts the devices that they belong to.
	Test        []*operator.Rows
	TestDevices int
	// Train has the clicks of some of each grade's own devices.
	Train []*operator.Rows
	// Profiles is nil if the task has none.
	Profiles *fleet.Profiles
	// Notes are what a user should be told about how the tables were read.
	Notes []string
}

// OpenData loads the datasets that the fleet uses, and its profiles. Entries that share a dataset get different devices of it.
func (t *Task) OpenData(ctx context.Context) (*Data, error) {
	d := &Data{}
	dealt := map[string]int{} // This counts the devices of each dataset that entries have taken.
	for _, e := range t.Fleet {
		name := cmp.Or(e.Dataset, e.Grade)
		d.Grades = append(d.Grades, &fleet.Grade{
			Name:     e.Grade,
			Dataset:  name,
			Data:     dataset.Empty{},
			First:    dealt[name],
			Devices:  e.Devices,
			Tolerate: e.Tolerate,
			Pace:     t.pace(e),
		})
		dealt[name] += e.Devices
	}
	if len(t.Datasets) > 0 {
		if err := t.openDatasets(ctx, d, dealt); err != nil {
			return nil, err
		}
	}
	if t.Profiles != "" {
		if err := t.openProfiles(d); err != nil {
			return nil, t.Locate(strict.At("profiles", err))
		}
	}
	return d, nil
}

// openDatasets gives d's grades their rows. dealt has the number of devices that each dataset must have.
func (t *Task) openDatasets(ctx context.Context, d *Data, dealt map[string]int) error {
	sets := map[string]*dataset.Set{}
	fleetSize := int64(t.Devices())
	for _, g := range d.Grades {
		if sets[g.Dataset] == nil {
			set, err := t.openDataset(ctx, g.Dataset, dealt[g.Dataset])
			if err != nil {
				return err
			}
			sets[g.Dataset] = set
			d.Test = append(d.Test, &set.Test)
			d.TestDevices += set.TestDevices
			if set.Note != "" {
				d.Notes = append(d.Notes, set.Note)
			}
		}
		g.Data = sets[g.Dataset].Source

		// Each grade is scored in proportion to its size.
		share := int(scoredDevices * int64(g.Devices) / fleetSize)
		rows := dataset.Gather(g.Data, min(max(share, 1), g.Devices), func(i int) int { return g.First + i })
		d.Train = append(d.Train, &rows)
	}
	return nil
}

func (t *Task) openDataset(ctx context.Context, name string, devices int) (*dataset.Set, error) {
	options := dataset.Options{Name: name, Devices: devices, ModelSize: t.ModelSize, Seed: t.Seed, Path: t.Path}
	set, err := t.Datasets[name].Open(ctx, options)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, t.Locate(strict.At("datasets."+name, err))
	}
	return set, nil
}

func (t *Task) openProfiles(d *Data) error {
	path := t.Path(t.Profiles)
	text, err := strict.ReadFile(path, maxProfiles, "a table of profiles")
	if err != nil {
		return err
	}
	table, err := profile.ReadTable(path, text)
	if err != nil {
		return err
	}
	if len(table.Ignored) > 0 {
		d.Notes = append(d.Notes,
			fmt.Sprintf("%s has columns that mean nothing to a profile: %s", t.Profiles, strings.Join(table.Ignored, ", ")))
	}
	if table.Footer != "" {
		d.Notes = append(d.Notes,
			fmt.Sprintf("the last row of %s, %.40s, looks like a summary, and is read as a profile", t.Profiles, table.Footer))
	}
	d.Profiles, err = fleet.NewProfiles(table, d.Grades)
	return err
}
