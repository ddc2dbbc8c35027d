// Package task reads and checks task files. A task is a fleet of devices, a flow, and a cloud service.
// The package also makes variants of a task, opens its datasets, and works out the resources that it needs.
//
// The packages beneath it do the rest: archive packs a task's files, runner runs it, report shows its results,
// and queue shares a server among many tasks.
//
// It serves the deviceflow command, and its names may change in any release.
package task

import (
	"cmp"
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

	Operators []operator.Spec         `json:"operators"`
	Datasets  map[string]dataset.Spec `json:"datasets"`
	Files     []string                `json:"files,omitempty"` // that programs need, besides those in their arguments
	ModelSize int                     `json:"model_size"`

	Bundle Bundle      `json:"bundle,omitzero"`
	Ray    string      `json:"ray,omitempty"`
	Fleet  []Entry     `json:"fleet"`
	Sample float64     `json:"sample"` // the share of each grade that plays in a round
	Order  fleet.Order `json:"order"`

	Payload  Payload       `json:"payload"`
	Storage  string        `json:"storage,omitempty"` // with Reference; default: a temporary folder
	Cloud    Cloud         `json:"cloud,omitzero"`
	Strategy strategy.Spec `json:"strategy,omitzero"`
	MaxRate  float64       `json:"max_rate,omitempty"`

	// Dir is where relative paths begin, and programs start.
	Dir    string           `json:"-"`
	source *strict.Document // gives errors their lines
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
	Inline    Payload = "inline"    // each result itself
	Reference Payload = "reference" // a notice that it is in shared storage
)

// A Bundle is the unit of server resources.
type Bundle struct {
	CPU    float64    `json:"cpu,omitempty"`
	Memory units.Size `json:"memory,omitempty"`
	GPU    float64    `json:"gpu,omitempty"`
}

// An Entry is the devices of one grade and dataset.
type Entry struct {
	Grade    string `json:"grade"`
	Dataset  string `json:"dataset"`
	Devices  int    `json:"devices"`
	Tolerate int    `json:"tolerate,omitempty"` // devices that may fail in a round

	Bundles          *int             `json:"bundles,omitempty"` // nil for this machine
	BundlesPerDevice int              `json:"bundles_per_device,omitempty"`
	Phones           int              `json:"phones,omitempty"`
	BenchmarkPhones  int              `json:"benchmark_phones,omitempty"`
	Times            Times            `json:"times,omitzero"`
	Logical          *strategy.Amount `json:"logical,omitempty"` // a manual split
}

// Times say how long a grade's devices take.
type Times struct {
	Logical units.Duration `json:"logical,omitzero"`
	Phone   units.Duration `json:"phone,omitzero"`
	Startup units.Duration `json:"startup,omitzero"`
}

// Slots returns how many logical devices the entry's bundles play at once, or 0 if it names none.
func (e *Entry) Slots() int { return *cmp.Or(e.Bundles, new(0)) / max(e.BundlesPerDevice, 1) }

// Cloud is the built-in aggregator, or the service at URL.
type Cloud struct {
	Aggregate aggregator.Rule   `json:"aggregate,omitzero"`
	URL       string            `json:"url,omitempty"`
	Format    aggregator.Format `json:"format,omitempty"` // default: JSON with URL, and otherwise binary
	// Connections is how many messages may be on their way to the cloud at once.
	Connections int `json:"connections,omitempty"`
	// Timeout is how long the cloud may leave messages untaken, or devices without their next model.
	Timeout units.Duration `json:"timeout,omitzero"`
}

func (c Cloud) TimeoutOrDefault() time.Duration {
	return cmp.Or(time.Duration(c.Timeout), DefaultTimeout)
}

func (c Cloud) FormatOrDefault() aggregator.Format {
	if c.URL != "" {
		return cmp.Or(c.Format, aggregator.JSON)
	}
	return cmp.Or(c.Format, aggregator.Binary)
}

// New returns a task that has only its defaults.
func New() *Task {
	return &Task{ID: "task", Rounds: 1, Seed: flow.DefaultSeed, Clock: Real, ModelSize: DefaultModelSize, Sample: 1, Order: fleet.Random, Payload: Inline}
}

// Load reads and checks a task file.
func Load(path string) (*Task, error) {
	data, err := strict.ReadFile(path, MaxFile, "a task file")
	if err != nil {
		return nil, err
	}
	return Parse(path, data, filepath.Dir(path))
}

// Parse reads and checks the text of a task file, which errors call name. It loads no dataset.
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

func (t *Task) foldCase() {
	for _, word := range []*string{(*string)(&t.Clock), (*string)(&t.Order), (*string)(&t.Payload), (*string)(&t.Cloud.Format)} {
		*word = strings.ToLower(*word)
	}
}

// Locate gives an error that was made with [strict.At] the file's name and a line.
func (t *Task) Locate(err error) error { return t.source.Locate(err) }

// Path returns where a path of the task file leads.
func (t *Task) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(t.Dir, path)
}

// Devices returns how many the whole fleet has.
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
