package task

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// Check says what is wrong with the task, and where. It reads no dataset, and starts nothing.
func (t *Task) Check() error {
	err := cmp.Or(t.checkTop(), t.checkParts(), strict.At("cloud", t.checkCloud()), t.checkPayload())
	if err == nil {
		err = t.checkResources()
	}
	if err == nil {
		_, _, err = t.CompileFlow()
	}
	return t.Locate(err)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func checkName(key, name string) error {
	if !validName.MatchString(name) {
		return strict.Errorf(key, "a name is 1 to 64 letters, digits, dots, dashes and underscores, beginning with a letter or digit, not %.70q", name)
	}
	return nil
}

func oneOf[T ~string](key string, value T, choices ...T) error {
	if !slices.Contains(choices, value) {
		return strict.Errorf(key, "must be one of %s, not %.40q", strings.ReplaceAll(strings.Trim(fmt.Sprint(choices), "[]"), " ", ", "), value)
	}
	return nil
}

func CheckRange(key string, value, least, most int) error {
	if value < least || value > most {
		return strict.Errorf(key, "must be from %d to %d, not %d", least, most, value)
	}
	return nil
}

func (t *Task) checkTop() error {
	switch {
	case !(t.Sample > 0 && t.Sample <= 1):
		return strict.Errorf("sample", "is the share of devices in each round, above 0 and at most 1 (0.1 is 10%%), not %v", t.Sample)
	case t.Duration < 0 || t.Duration > 0 && t.Rounds == 1:
		return strict.Errorf("duration", "must be positive, and needs `rounds`, the most that may begin within it")
	case t.Clock == Virtual && t.Ray != "":
		return strict.Errorf("ray", "needs `clock: real`")
	}
	return cmp.Or(
		checkName("id", t.ID),
		CheckRange("priority", t.Priority, 0, 10),
		CheckRange("rounds", t.Rounds, 1, 1_000_000),
		CheckRange("model_size", t.ModelSize, 2, operator.MaxModelSize),
		oneOf("clock", t.Clock, Real, Virtual),
		oneOf("order", t.Order, fleet.Orders...),
	)
}

func (t *Task) checkParts() (err error) {
	switch {
	case len(t.Operators) == 0:
		return strict.Errorf("operators", "are missing: say what each device runs, as in [{use: logistic-regression}]")
	case len(t.Datasets) == 0:
		return strict.Errorf("datasets", "are missing: name one, as in {ads: {synthetic: {rows_per_device: 20}}}")
	case len(t.Fleet) == 0:
		return strict.Errorf("fleet", "is missing: list its grades, as in [{grade: high, dataset: ads, devices: 500}]")
	}
	for i, op := range t.Operators {
		err = cmp.Or(err, strict.At(fmt.Sprintf("operators[%d]", i), op.Check()))
	}
	for _, name := range t.datasetNames() {
		err = cmp.Or(err, checkName("datasets."+name, name), strict.At("datasets."+name, t.Datasets[name].Check()))
	}
	for i, e := range t.Fleet {
		err = cmp.Or(err, strict.At(EntryKey(i), t.checkEntry(e)))
	}
	if err == nil && t.Devices() > MaxDevices {
		err = strict.Errorf("fleet", "has %d devices, and the limit is %d", t.Devices(), MaxDevices)
	}
	return err
}

// EntryKey is the place of a fleet entry in a task file.
func EntryKey(i int) string { return fmt.Sprintf("fleet[%d]", i) }

func (t *Task) datasetNames() []string { return slices.Sorted(maps.Keys(t.Datasets)) }

func (t *Task) checkEntry(e Entry) error {
	switch _, known := t.Datasets[e.Dataset]; {
	case !known:
		return strict.Errorf("dataset", "there is no dataset %.70q; did you mean %q?", e.Dataset, strict.Nearest(e.Dataset, t.datasetNames()))
	case t.Clock == Virtual && e.Phones+e.BenchmarkPhones > 0:
		return errors.New("phones need `clock: real`")
	case min(e.Times.Logical, e.Times.Phone, e.Times.Startup) < 0:
		return strict.Errorf("times", "cannot be negative")
	}
	return cmp.Or(
		checkName("grade", e.Grade),
		CheckRange("devices", e.Devices, 1, MaxDevices),
		CheckRange("tolerate", e.Tolerate, 0, MaxDevices),
		CheckRange("bundles", *cmp.Or(e.Bundles, new(0)), 0, MaxDevices),
		CheckRange("bundles_per_device", e.BundlesPerDevice, 0, MaxDevices),
		CheckRange("phones", e.Phones, 0, MaxDevices),
		CheckRange("benchmark_phones", e.BenchmarkPhones, 0, MaxDevices),
	)
}

func (t *Task) checkCloud() error {
	c := t.Cloud
	err := cmp.Or(strict.At("aggregate", c.Aggregate.Check()), oneOf("format", c.FormatOrDefault(), aggregator.JSON, aggregator.Binary))
	switch {
	case c.Timeout < 0:
		return strict.Errorf("timeout", "must be positive, not %v", c.Timeout)
	case c.Connections < 0 || c.Connections > 1<<16:
		return CheckRange("connections", c.Connections, 1, 1<<16)
	case err != nil || c.URL == "":
		return err
	case c.Aggregate != aggregator.Rule{}:
		return strict.Errorf("aggregate", "sets the built-in cloud; the service at url decides for itself")
	case t.Clock == Virtual:
		return strict.Errorf("url", "needs `clock: real`: another service cannot follow the virtual clock")
	}
	address, err := upstream.Parse(c.URL)
	if err == nil && address.GRPC() {
		err = errors.New("must begin with http:// or https://")
	}
	return strict.At("url", err)
}

func (t *Task) checkPayload() error {
	switch {
	case t.Payload == Inline && t.Storage != "":
		return strict.Errorf("storage", "needs `payload: reference`")
	case t.Payload == Reference && t.Storage == "" && (t.Cloud.URL != "" || t.Ray != ""):
		return strict.Errorf("storage", "is missing: give a folder or a bucket that the devices and the cloud service can both reach")
	}
	return cmp.Or(oneOf("payload", t.Payload, Inline, Reference), strict.At("storage", blob.Check(t.Storage)))
}
