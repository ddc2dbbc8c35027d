// Package demo runs the whole path in one process, on real sockets: devices that train a model, the
// proxy, and an aggregator that notes when each update reaches it.
package demo

import (
	"cmp"
	"context"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/sim/dataset"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/strategy"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/runner"
)

// Options say what to demonstrate.
type Options struct {
	Flow    flow.Flow // only its id, strategy and seed are used
	Devices int
	// Progress is told how many messages a stage has dealt with so far, from many goroutines.
	Progress func(stage string, done int)
}

// Run plays one round of training through a proxy, and compares what arrives with the plan.
func Run(ctx context.Context, o Options) (*Result, error) {
	one := flow.Flow{ID: o.Flow.ID, Strategy: o.Flow.Strategy, Seed: o.Flow.Seed, Round: strategy.Round{Manual: true}}
	s, dice, err := flow.Config{Flows: []flow.Flow{one}}.Strategy(0)
	if err != nil {
		return nil, err
	}
	t := task.New()
	t.ID, t.Strategy, t.Seed = one.ID, one.Strategy, *cmp.Or(one.Seed, &t.Seed)
	t.Operators = []operator.Spec{{Use: operator.LogisticRegression}}
	t.Datasets = map[string]dataset.Spec{"clicks": {Synthetic: &dataset.Synthetic{}}}
	t.Fleet = []task.Entry{{Grade: "demo", Dataset: "clicks", Devices: o.Devices}}

	// Without keys, drops go by position, so the plan can say which will be lost.
	ran, err := runner.Run(ctx, t, runner.Options{Unkeyed: true, Progress: func(p runner.Progress) { o.Progress(p.Stage, p.Done) }})
	if err != nil {
		return nil, err
	}
	result := compare(s, dice, o.Devices, ran.Closed, ran.Arrivals)
	result.AcceptSeconds, result.Score = ran.Closed.Sub(ran.Began).Seconds(), ran.Rounds[0].Score
	return result, nil
}
