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

// A Service is the built-in cloud, run by itself.
type Service struct {
	Rule      aggregator.Rule
	ModelSize int
	Storage   string           // may be empty
	Test      []*operator.Rows // to score each model on
}

// ForTask returns the cloud of a task. What rule and storage leave unset is the task's.
func ForTask(ctx context.Context, t *task.Task, rule aggregator.Rule, storage string) (*Service, error) {
	data, err := t.OpenData(ctx)
	if err != nil {
		return nil, err
	}
	own := t.Cloud.Aggregate
	if !rule.Triggered() {
		rule.Samples, rule.Every = cmp.Or(rule.Samples, own.Samples), cmp.Or(rule.Every, own.Every)
	}
	rule.MaxStaleness = cmp.Or(rule.MaxStaleness, own.MaxStaleness)
	return &Service{rule, t.ModelSize, cmp.Or(storage, t.StorageLocation()), data.Test}, nil
}

// Check says what is wrong with s, in the words of the command's flags.
func (s *Service) Check() error {
	return cmp.Or(
		task.CheckRange("max-staleness", s.Rule.MaxStaleness, 0, 1<<30),
		s.Rule.Check(),
		task.CheckRange("model-size", s.ModelSize, 2, operator.MaxModelSize),
		strict.At("storage", blob.Check(s.Storage)),
	)
}

// rule has a trigger, because no runner is there to say when a round is over.
func (s *Service) rule() aggregator.Rule {
	rule := s.Rule
	if !rule.Triggered() {
		rule.Every = units.Duration(10 * time.Second)
	}
	return rule
}

// Describe says in a phrase when the service aggregates.
func (s *Service) Describe() string {
	var when []string
	if s.Rule.Samples > 0 {
		when = append(when, "at "+text.Count(s.Rule.Samples)+" samples")
	}
	if every := s.rule().Every; every > 0 {
		when = append(when, "every "+every.String())
	}
	return strings.Join(when, ", and ")
}

// A Version describes a new model. Its counts are since the service started.
type Version struct {
	aggregator.Status
	aggregator.Score
}

func (v Version) String() string {
	line := fmt.Sprintf("version %d: so far %s updates, %s stale, %s repeats, %s refused", v.Version, text.Count(v.Updates), text.Count(v.Stale), text.Count(v.Repeats), text.Count(v.Refused))
	return line + text.ScoreSuffix(v.Score)
}

// Serve serves l until ctx ends or made fails. made is told of each model, unless it is still busy
// when a yet newer one comes: scoring never holds up the devices.
func (s *Service) Serve(ctx context.Context, l net.Listener, made func(Version) error) (err error) {
	type news struct {
		model  *operator.Model
		counts aggregator.Counts
	}
	fresh := make(chan news, 4)
	o := aggregator.Options{Rule: s.rule(), Model: &operator.Model{Weights: make([]float32, s.ModelSize)}, Made: func(m *operator.Model, c aggregator.Counts) {
		if len(fresh) == cap(fresh) {
			select {
			case <-fresh:
			default:
			}
		}
		fresh <- news{m, c}
	}}
	if s.Storage != "" {
		if o.Storage, err = blob.Open(ctx, s.Storage); err != nil {
			return err
		}
		defer o.Storage.Close()
	}
	defer aggregator.New(o).Serve(l).Close()
	for err == nil {
		select {
		case n := <-fresh:
			err = made(Version{aggregator.Status{Version: n.model.Version, Counts: n.counts}, aggregator.Evaluate(n.model, s.Test...)})
		case <-ctx.Done():
			return nil
		}
	}
	return err
}
