// Package cloud runs the built-in cloud by itself, as a service for tasks and proxies to send to.
//
// It serves the deviceflow command, and its names may change in any release.
package cloud

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/text"
)

// defaultInterval is how often a service aggregates if its rule does not say when.
const defaultInterval = 10 * time.Second

// A Service is the built-in cloud, run by itself.
type Service struct {
	Rule      aggregator.Rule
	ModelSize int
	// Storage is the folder or the bucket that notices refer to. It may be empty.
	Storage string
	// Stderr gets the error output of a task's programs. It may be nil.
	Stderr io.Writer

	// task and data are nil unless the service is a task's.
	task *task.Task
	data *task.Data
}

// ForTask returns the cloud of a task. The task supplies its model and optimizer, and what flags and storage leave unset.
func ForTask(ctx context.Context, t *task.Task, flags aggregator.Rule, storage string) (*Service, error) {
	data, err := t.OpenData(ctx)
	if err != nil {
		return nil, err
	}
	rule := t.Cloud.Aggregate
	if flags.Triggered() {
		rule.Updates, rule.Samples, rule.Every = 0, 0, 0
	}
	rule.Updates = cmp.Or(flags.Updates, rule.Updates)
	rule.Samples = cmp.Or(flags.Samples, rule.Samples)
	rule.Every = cmp.Or(flags.Every, rule.Every)
	rule.MaxStaleness = cmp.Or(flags.MaxStaleness, rule.MaxStaleness)
	return &Service{Rule: rule, ModelSize: t.ModelSize, Storage: cmp.Or(storage, t.StorageLocation()), task: t, data: data}, nil
}

// Check says what is wrong with s, in the words of the command's flags.
func (s *Service) Check() error {
	if s.Rule.MaxStaleness != nil {
		if err := task.CheckRange("max-staleness", *s.Rule.MaxStaleness, 0, 1<<30); err != nil {
			return err
		}
	}
	if err := s.Rule.Check(); err != nil {
		return err
	}
	if err := task.CheckRange("model-size", s.ModelSize, 2, operator.MaxModelSize); err != nil {
		return err
	}
	return strict.At("storage", blob.Check(s.Storage))
}

// triggeredRule returns the service's rule with a trigger, because no runner is there to say when a round is over.
func (s *Service) triggeredRule() aggregator.Rule {
	rule := s.Rule
	if !rule.Triggered() {
		rule.Every = units.Duration(defaultInterval)
	}
	return rule
}

// Describe says in a phrase when the service aggregates.
func (s *Service) Describe() string {
	var when []string
	rule := s.triggeredRule()
	if rule.Updates > 0 {
		when = append(when, "at "+text.Count(rule.Updates)+" updates")
	}
	if rule.Samples > 0 {
		when = append(when, "at "+text.Count(rule.Samples)+" samples")
	}
	if rule.Every > 0 {
		when = append(when, "every "+rule.Every.String())
	}
	return strings.Join(when, ", and ")
}

// Notes says what the service leaves undone of its task's wishes.
func (s *Service) Notes() (notes []string) {
	if s.Rule.Deadline > 0 {
		notes = append(notes, "The task's deadline has no effect here, since only the task knows when a round starts.")
	}
	if s.task != nil && !s.scores() {
		notes = append(notes, "Models are not scored, since the task's `model` does not say what its operators train.")
	}
	return notes
}

// scores reports whether the service knows what its weights mean.
func (s *Service) scores() bool {
	t := s.task
	return t != nil && (t.Model.Dense() || t.Model.Use != "" || t.TrainsBuiltIn() && !t.HasPrograms())
}

// A Version describes a new model. Its counts run from the start of the service.
type Version struct {
	aggregator.Status
	aggregator.Score
}

// String describes the version in a line.
func (v Version) String() string {
	return fmt.Sprintf("version %d: so far %s updates, %s stale, %s repeats, %s refused%s",
		v.Version, text.Count(v.Updates), text.Count(v.Stale), text.Count(v.Repeats), text.Count(v.Refused), text.ScoreSuffix(v.Score))
}

// An unscoredModel is a new model, with the aggregator's counts at the time when it was made.
type unscoredModel struct {
	model  *operator.Model
	counts aggregator.Counts
}

// Serve serves l until ctx ends or report fails. It scores each new model, and calls report with the result.
// If scoring falls behind, the oldest models are skipped, so that it never holds up the devices.
func (s *Service) Serve(ctx context.Context, l net.Listener, report func(Version) error) error {
	unscored := make(chan unscoredModel, 4)
	options := aggregator.Options{
		Rule: s.triggeredRule(),
		Made: func(model *operator.Model, counts aggregator.Counts) {
			if len(unscored) == cap(unscored) {
				select {
				case <-unscored:
				default: // The loop below has just emptied the channel.
				}
			}
			unscored <- unscoredModel{model, counts}
		},
	}
	scratch, err := os.MkdirTemp("", "deviceflow-aggregator-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	definition, err := s.define(scratch)
	if err != nil {
		return err
	}
	defer definition.Close()
	if options.Model, err = definition.First(ctx); err != nil {
		return err
	}
	options.Files, options.Program = definition.Files(), definition.ServerProgram(s.Rule)
	if s.Storage != "" {
		storage, err := blob.Open(ctx, s.Storage)
		if err != nil {
			return err
		}
		defer storage.Close()
		options.Storage = storage
	}
	a := aggregator.New(options)
	defer a.Serve(l).Close()
	defer a.Close()

	for {
		select {
		case next := <-unscored:
			version := Version{Status: aggregator.Status{Version: next.model.Version, Counts: next.counts}}
			if s.scores() {
				version.Score, err = definition.Score(ctx, version.Version, next.model, s.data)
			}
			if err == nil {
				err = report(version)
			}
			if err != nil && ctx.Err() == nil {
				return err
			}
		case <-a.Failed():
			return a.Err()
		case <-ctx.Done():
			return nil
		}
	}
}

// define returns the definition of the service's model, which keeps its files in scratch.
func (s *Service) define(scratch string) (*Definition, error) {
	t := s.task
	if t == nil {
		t = task.New()
		t.ModelSize = s.ModelSize
	}
	return NewDefinition(t, scratch, s.Stderr)
}
