// Package task reads and checks task files. A task is a fleet of devices, a flow, and a cloud service.
// The package also makes variants of a task, opens its datasets, and works out the resources that it needs.
//
// The packages beneath it do the rest: archive packs a task's files, runner runs it, report shows its results,
// and queue shares a server among many tasks.
//
// It serves the deviceflow command, and its names may change in any release.
package task

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/dataset"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/strategy"
)

// The defaults and limits of a task.
const (
	DefaultModelSize   = 1 << 18
	DefaultTimeout     = 2 * time.Minute
	DefaultConnections = 128
	MaxDevices         = 100_000_000
	MaxFile            = flow.DefaultMaxFile
)

// A Task is a task file. docs/tasks.md describes it. [Parse] fills in the defaults of its top level.
type Task struct {
	ID       string `json:"id"`
	Priority int    `json:"priority,omitempty"`
	Rounds   int    `json:"rounds"`
	// Duration, if set, is the time on the task's clock after which no round begins.
	Duration units.Duration `json:"duration,omitzero"`
	Seed     int64          `json:"seed"`
	Clock    Clock          `json:"clock"`

	Model     operator.ModelSpec      `json:"model,omitzero"`
	Operators []operator.Spec         `json:"operators"`
	Datasets  map[string]dataset.Spec `json:"datasets,omitempty"`
	// Files are the files that programs need, besides those in their arguments.
	Files     []string `json:"files,omitempty"`
	ModelSize int      `json:"model_size"`

	Bundle Bundle  `json:"bundle,omitzero"`
	Ray    string  `json:"ray,omitempty"`
	Fleet  []Entry `json:"fleet"`
	// Profiles is a table of the devices' compute times and links.
	Profiles string `json:"profiles,omitempty"`
	// Select takes the place of Sample, which is the share of each grade that plays in a round.
	Select Select      `json:"select,omitzero"`
	Sample float64     `json:"sample"`
	Order  fleet.Order `json:"order"`

	Payload Payload `json:"payload"`
	// Storage is where results go if the payload is Reference. The default is a temporary folder.
	Storage  string        `json:"storage,omitempty"`
	Cloud    Cloud         `json:"cloud,omitzero"`
	Strategy strategy.Spec `json:"strategy,omitzero"`
	MaxRate  float64       `json:"max_rate,omitempty"`

	// Target has a goal for each of some metrics. It ends no run.
	Target map[string]Goal `json:"target,omitempty"`

	// Dir is the folder in which relative paths begin, and programs start.
	Dir string `json:"-"`
	// source is the file that the task was read from. It gives errors their lines.
	source *strict.Document
}

// A Clock says whether a task waits.
type Clock string

// The clocks.
const (
	Real    Clock = "real"
	Virtual Clock = "virtual"
)

// A Payload says what passes through the proxy.
type Payload string

// The payloads.
const (
	Inline    Payload = "inline"    // Each message carries its result.
	Reference Payload = "reference" // Each message is a notice that its result is in shared storage.
)

// A Bundle is the unit of server resources.
type Bundle struct {
	CPU    float64    `json:"cpu,omitempty"`
	Memory units.Size `json:"memory,omitempty"`
	GPU    float64    `json:"gpu,omitempty"`
}

// An Entry is the part of a fleet that has one grade and one dataset.
type Entry struct {
	Grade string `json:"grade"`
	// Dataset is empty if the task has none.
	Dataset string `json:"dataset,omitempty"`
	Devices int    `json:"devices"`
	// Tolerate is how many devices may fail in a round.
	Tolerate int `json:"tolerate,omitempty"`

	// Bundles is nil if the entry takes what the machine or the cluster has.
	Bundles          *int  `json:"bundles,omitempty"`
	BundlesPerDevice int   `json:"bundles_per_device,omitempty"`
	Phones           int   `json:"phones,omitempty"`
	BenchmarkPhones  int   `json:"benchmark_phones,omitempty"`
	Times            Times `json:"times,omitzero"`
	// Logical, if set, is a manual split: the number or the share of devices that play on servers.
	Logical *strategy.Amount `json:"logical,omitempty"`
}

// Slots returns how many logical devices the entry's bundles play at once, or 0 if the entry names no bundles.
func (e *Entry) Slots() int { return e.namedBundles() / e.bundlesPerDevice() }

func (e *Entry) namedBundles() int {
	if e.Bundles == nil {
		return 0
	}
	return *e.Bundles
}

func (e *Entry) bundlesPerDevice() int { return max(e.BundlesPerDevice, 1) }

func (e *Entry) usesPhones() bool { return e.Phones+e.BenchmarkPhones > 0 }

// EntryKey returns the key of a fleet entry in a task file, as [strict.At] takes it.
func EntryKey(index int) string { return fmt.Sprintf("fleet[%d]", index) }

// Cloud is the built-in aggregator, or the user's own service at URL.
type Cloud struct {
	Aggregate aggregator.Rule   `json:"aggregate,omitzero"`
	URL       string            `json:"url,omitempty"`
	Format    aggregator.Format `json:"format,omitempty"`
	// Connections is how many messages may be on their way to the cloud at once.
	Connections int `json:"connections,omitempty"`
	// Timeout is how long the cloud may leave messages untaken, or devices without their next model.
	Timeout units.Duration `json:"timeout,omitzero"`
}

// TimeoutOrDefault returns Timeout, or [DefaultTimeout] if that is not set.
func (c Cloud) TimeoutOrDefault() time.Duration {
	if c.Timeout == 0 {
		return DefaultTimeout
	}
	return time.Duration(c.Timeout)
}

// FormatOrDefault returns Format. The default is JSON for the user's own service, and binary for the built-in cloud.
func (c Cloud) FormatOrDefault() aggregator.Format {
	switch {
	case c.Format != "":
		return c.Format
	case c.URL != "":
		return aggregator.JSON
	default:
		return aggregator.Binary
	}
}

// New returns a task that has only its defaults.
func New() *Task {
	return &Task{
		ID:        "task",
		Rounds:    1,
		Seed:      flow.DefaultSeed,
		Clock:     Real,
		ModelSize: DefaultModelSize,
		Sample:    1,
		Order:     fleet.Random,
		Payload:   Inline,
	}
}

// Load reads and checks a task file.
func Load(path string) (*Task, error) {
	data, err := strict.ReadFile(path, MaxFile, "a task file")
	if err != nil {
		return nil, err
	}
	return Parse(path, data, filepath.Dir(path))
}

// Parse reads and checks the text of a task file, and loads no dataset. Errors call the file by name.
// Relative paths begin in dir.
func Parse(name string, data []byte, dir string) (_ *Task, err error) {
	if len(data) > int(MaxFile) {
		return nil, &strict.Error{File: name, Err: fmt.Errorf("it is over the limit of %v for a task file", MaxFile)}
	}
	t := New()
	t.Dir = dir
	if t.source, err = strict.Decode(name, data, t); err != nil {
		return nil, err
	}
	t.foldCase()
	return t, t.Check()
}

// foldCase lets the task's keywords be written in any case.
func (t *Task) foldCase() {
	t.Clock = toLower(t.Clock)
	t.Order = toLower(t.Order)
	t.Payload = toLower(t.Payload)
	t.Cloud.Format = toLower(t.Cloud.Format)
}

func toLower[T ~string](word T) T { return T(strings.ToLower(string(word))) }

// Locate gives an error that was made with [strict.At] the file's name and a line.
func (t *Task) Locate(err error) error { return t.source.Locate(err) }

// Path resolves a path that is written in the task file.
func (t *Task) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(t.Dir, path)
}

// Devices returns the number of devices in the whole fleet.
func (t *Task) Devices() (n int) {
	for _, e := range t.Fleet {
		n += e.Devices
	}
	return n
}

// StorageLocation returns the task's storage as [blob.Open] takes it. It is empty if the task names none.
func (t *Task) StorageLocation() string {
	if t.Storage == "" || blob.IsURL(t.Storage) {
		return t.Storage
	}
	return t.Path(t.Storage)
}
