package task

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/ray"
)

// Check says what is wrong with the task, and where. It reads no dataset, and starts nothing.
func (t *Task) Check() error {
	// Each check may rely on those before it.
	checks := []func() error{
		t.checkTopLevel, t.checkLists, t.checkModel, t.checkClicks, t.checkCloud, t.checkPayload, t.checkFlow,
		t.checkSelect, t.checkResources, t.checkTarget,
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return t.Locate(err)
		}
	}
	return nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func checkName(key, name string) error {
	if !validName.MatchString(name) {
		const rule = "1 to 64 letters, digits, dots, dashes and underscores, beginning with a letter or digit"
		return strict.Errorf(key, "a name is %s, not %.70q", rule, name)
	}
	return nil
}

func checkOneOf[T ~string](key string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	var words []string
	for _, choice := range choices {
		words = append(words, string(choice))
	}
	return strict.Errorf(key, "must be one of %s, not %.40q", strings.Join(words, ", "), value)
}

// CheckRange returns an error at key unless value is from least to most.
func CheckRange(key string, value, least, most int) error {
	if value < least || value > most {
		return strict.Errorf(key, "must be from %d to %d, not %d", least, most, value)
	}
	return nil
}

func (t *Task) checkTopLevel() error {
	switch {
	case !(t.Sample > 0 && t.Sample <= 1): // This form refuses NaN too.
		return strict.Errorf("sample", "is the share of devices in each round, above 0 and at most 1 (0.1 is 10%%), not %v", t.Sample)
	case t.Duration < 0, t.Duration > 0 && t.Rounds == 1:
		return strict.Errorf("duration", "must be positive, and needs `rounds`, the most that may begin within it")
	case t.Clock == Virtual && t.Ray != "":
		return strict.Errorf("ray", "needs `clock: real`")
	}
	return strict.FirstError(
		checkName("id", t.ID),
		CheckRange("priority", t.Priority, 0, 10),
		CheckRange("rounds", t.Rounds, 1, 1_000_000),
		CheckRange("model_size", t.ModelSize, 2, operator.MaxModelSize),
		checkOneOf("clock", t.Clock, Real, Virtual),
		checkOneOf("order", t.Order, fleet.Orders...),
	)
}

// checkLists checks the operators, the datasets and the fleet.
func (t *Task) checkLists() error {
	switch {
	case len(t.Operators) == 0:
		return strict.Errorf("operators", "are missing: say what each device runs, as in [{use: logistic-regression}]")
	case len(t.Datasets) == 0 && t.TrainsBuiltIn():
		return strict.Errorf("datasets", "are missing: name one, as in {ads: {synthetic: {rows_per_device: 20}}}")
	case len(t.Fleet) == 0:
		return strict.Errorf("fleet", "is missing: list its grades, as in [{grade: high, dataset: ads, devices: 500}]")
	}
	for i, op := range t.Operators {
		if err := op.Check(); err != nil {
			return strict.At(fmt.Sprintf("operators[%d]", i), err)
		}
	}
	for _, name := range t.datasetNames() {
		if err := checkName("datasets."+name, name); err != nil {
			return err
		}
		if err := t.Datasets[name].Check(); err != nil {
			return strict.At("datasets."+name, err)
		}
	}
	for i, e := range t.Fleet {
		if err := t.checkEntry(e); err != nil {
			return strict.At(EntryKey(i), err)
		}
	}
	if t.Devices() > MaxDevices {
		return strict.Errorf("fleet", "has %d devices, and the limit is %d", t.Devices(), MaxDevices)
	}
	return nil
}

func (t *Task) datasetNames() []string { return slices.Sorted(maps.Keys(t.Datasets)) }

func (t *Task) checkEntry(e Entry) error {
	_, known := t.Datasets[e.Dataset]
	switch {
	case len(t.Datasets) == 0 && e.Dataset != "":
		return strict.Errorf("dataset", "is %.70q, and the task has no datasets", e.Dataset)
	case len(t.Datasets) > 0 && e.Dataset == "":
		return strict.Errorf("dataset", "is missing: name one of the task's, such as %q", t.datasetNames()[0])
	case len(t.Datasets) > 0 && !known:
		nearest := strict.Nearest(e.Dataset, t.datasetNames())
		return strict.Errorf("dataset", "there is no dataset %.70q; did you mean %q?", e.Dataset, nearest)
	case t.Clock == Virtual && e.usesPhones():
		return errors.New("phones need `clock: real`")
	}
	return strict.FirstError(
		e.Times.check(),
		checkName("grade", e.Grade),
		CheckRange("devices", e.Devices, 1, MaxDevices),
		CheckRange("tolerate", e.Tolerate, 0, MaxDevices),
		CheckRange("bundles", e.namedBundles(), 0, MaxDevices),
		CheckRange("bundles_per_device", e.BundlesPerDevice, 0, MaxDevices),
		CheckRange("phones", e.Phones, 0, MaxDevices),
		CheckRange("benchmark_phones", e.BenchmarkPhones, 0, MaxDevices),
	)
}

// checkClicks refuses what needs the features and labels of clicks, if some devices have none.
func (t *Task) checkClicks() error {
	i := slices.IndexFunc(t.Fleet, func(e Entry) bool { return !t.Datasets[e.Dataset].HasClicks() })
	switch {
	case i < 0:
		return nil
	case t.TrainsBuiltIn():
		return strict.Errorf(EntryKey(i)+".dataset", "has only row numbers, and %s needs csv or synthetic", operator.LogisticRegression)
	case t.Order == fleet.HighClickRate || t.Order == fleet.LowClickRate:
		return strict.Errorf("order", "%s needs every grade to have a dataset of csv or synthetic", t.Order)
	}
	return nil
}

func (t *Task) checkCloud() error { return strict.At("cloud", t.Cloud.check(t.Clock)) }

func (c Cloud) check(clock Clock) error {
	if c.Timeout < 0 {
		return strict.Errorf("timeout", "must be positive, not %v", c.Timeout)
	}
	if c.Connections != 0 {
		if err := CheckRange("connections", c.Connections, 1, 1<<16); err != nil {
			return err
		}
	}
	if err := c.Aggregate.Check(); err != nil {
		return strict.At("aggregate", err)
	}
	if err := checkOneOf("format", c.FormatOrDefault(), aggregator.JSON, aggregator.Binary); err != nil {
		return err
	}
	if c.URL == "" {
		return nil
	}

	if !c.Aggregate.IsZero() {
		return strict.Errorf("aggregate", "sets the built-in cloud; the service at url decides for itself")
	}
	if clock == Virtual {
		return strict.Errorf("url", "needs `clock: real`: another service cannot follow the virtual clock")
	}
	address, err := upstream.Parse(c.URL)
	if err == nil && address.GRPC() {
		err = errors.New("must begin with http:// or https://")
	}
	return strict.At("url", err)
}

func (t *Task) checkPayload() error {
	if t.Payload == Inline && t.Storage != "" {
		return strict.Errorf("storage", "needs `payload: reference`")
	}
	spansMachines := t.Cloud.URL != "" || t.Ray != "" // A temporary folder would then be out of reach.
	if t.Payload == Reference && t.Storage == "" && spansMachines {
		return strict.Errorf("storage", "is missing: give a folder or a bucket that the devices and the cloud service can both reach")
	}
	if err := checkOneOf("payload", t.Payload, Inline, Reference); err != nil {
		return err
	}
	return strict.At("storage", blob.Check(t.Storage))
}

// checkResources checks what the task says about where it runs.
func (t *Task) checkResources() error {
	inRange := func(amount float64) bool { return amount >= 0.001 && amount <= 1e6 }
	switch b := t.Bundle; {
	case b.CPU != 0 && !inRange(b.CPU):
		return strict.Errorf("bundle.cpu", "must be from 0.001 to 1,000,000 cores, not %v", b.CPU)
	case b.GPU != 0 && !inRange(b.GPU):
		return strict.Errorf("bundle.gpu", "must be 0, or from 0.001 to 1,000,000 cards, not %v", b.GPU)
	case b.Memory != 0 && b.Memory < 1e6:
		return strict.Errorf("bundle.memory", "must be 1MB or more, not %v; write its unit, as in 2GB", b.Memory)
	}
	if t.Ray != "" {
		if _, err := ray.ParseCluster(t.Ray); err != nil {
			return strict.At("ray", err)
		}
	}

	grades, err := t.grades()
	if err != nil {
		return err
	}
	// Whether a split exists does not depend on the size of the machine, so one slot will do for each flexible grade.
	for _, g := range t.flexibleGrades(grades) {
		g.Bundles = g.PerDevice
	}
	_, err = BestSplit(grades)
	return err
}

func (t *Task) checkFlow() error {
	_, _, err := t.CompileFlow(time.Time{})
	return err
}
