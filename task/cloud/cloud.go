// Package cloud runs the built-in cloud by itself, as a service for tasks and proxies to send to.
//
// It serves the deviceflow command, and its names may change in any release.
package cloud

import (
	"cmp"
	"context"
	"fmt"
	"net"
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
	// Test has the rows that each model is scored on. It may be empty.
	Test []*operator.Rows
}

// ForTask returns the cloud of a task. The task supplies what rule and storage leave unset.
func ForTask(ctx context.Context, t *task.Task, rule aggregator.Rule, storage string) (*Service, error) {
	data, err := t.OpenData(ctx)
	if err != nil {
		return nil, err
	}
	taskRule := t.Cloud.Aggregate
	if !rule.Triggered() {
		rule.Samples = cmp.Or(rule.Samples, taskRule.Samples)
		rule.Every = cmp.Or(rule.Every, taskRule.Every)
	}
	rule.MaxStaleness = cmp.Or(rule.MaxStaleness, taskRule.MaxStaleness)
	if storage == "" {
		storage = t.StorageLocation()
	}
	return &Service{Rule: rule, ModelSize: t.ModelSize, Storage: storage, Test: data.Test}, nil
}

// Check says what is wrong with s, in the words of the command's flags.
func (s *Service) Check() error {
	if err := task.CheckRange("max-staleness", s.Rule.MaxStaleness, 0, 1<<30); err != nil {
		return err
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
	if rule.Samples > 0 {
		when = append(when, "at "+text.Count(rule.Samples)+" samples")
	}
	if rule.Every > 0 {
		when = append(when, "every "+rule.Every.String())
	}
	return strings.Join(when, ", and ")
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
		Rule:  s.triggeredRule(),
		Model: &operator.Model{Weights: make([]float32, s.ModelSize)},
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
	if s.Storage != "" {
		storage, err := blob.Open(ctx, s.Storage)
		if err != nil {
			return err
		}
		defer storage.Close()
		options.Storage = storage
	}
	server := aggregator.New(options).Serve(l)
	defer server.Close()

	for {
		select {
		case next := <-unscored:
			status := aggregator.Status{Version: next.model.Version, Counts: next.counts}
			if err := report(Version{Status: status, Score: aggregator.Evaluate(next.model, s.Test...)}); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}
