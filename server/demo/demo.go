// Package demo has the demos and their parts. [Run] plays the whole path in one process, on real sockets: devices that
// train a model, the proxy, and an aggregator that records when each update reaches it. [RunLive] keeps a server busy,
// so that its web page has something to show. It serves the deviceflow command, and its names may change in any release.
package demo

import (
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
	// Flow gives the id, the strategy and the seed. Its other fields are ignored.
	Flow    flow.Flow
	Devices int
	// Progress is told how many messages a stage has dealt with so far, from many goroutines.
	Progress func(stage string, done int)
}

// Run plays one round of training through a proxy, and compares what arrives with the plan.
func Run(ctx context.Context, o Options) (*Result, error) {
	settings := flow.Flow{ID: o.Flow.ID, Strategy: o.Flow.Strategy, Seed: o.Flow.Seed, Round: strategy.Round{Manual: true}}
	compiled, dice, err := flow.Config{Flows: []flow.Flow{settings}}.Strategy(0)
	if err != nil {
		return nil, err
	}
	run, err := runner.Run(ctx, trainingTask(settings, o.Devices), runner.Options{
		Unkeyed:  true, // Without keys, drops go by position, so the plan can say which messages will be lost.
		Progress: func(p runner.Progress) { o.Progress(p.Stage, p.Done) },
	})
	if err != nil {
		return nil, err
	}
	result := compare(compiled, dice, o.Devices, run.Closed, run.Arrivals)
	result.AcceptSeconds = run.Closed.Sub(run.Began).Seconds()
	result.Score = run.Rounds[0].Score
	return result, nil
}

// trainingTask returns a task in which devices train a model on synthetic clicks, and report as the flow's strategy says.
func trainingTask(settings flow.Flow, devices int) *task.Task {
	t := task.New()
	t.ID = settings.ID
	t.Strategy = settings.Strategy
	if settings.Seed != nil {
		t.Seed = *settings.Seed
	}
	t.Operators = []operator.Spec{{Use: operator.LogisticRegression}}
	t.Datasets = map[string]dataset.Spec{"clicks": {Synthetic: &dataset.Synthetic{}}}
	t.Fleet = []task.Entry{{Grade: "demo", Dataset: "clicks", Devices: devices}}
	return t
}
