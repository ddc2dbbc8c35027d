package main

import (
	"slices"
	"strings"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

// A chosenFlow is the one flow that `plan` or `load` works on, with its strategy compiled.
type chosenFlow struct {
	flow.Flow
	strategy *strategy.Strategy
	dice     strategy.Dice
}

// roundSize returns the number of messages in a round, or zero if neither the flow nor its trace or stages give one.
func (c chosenFlow) roundSize() int {
	if c.Round.Messages != 0 {
		return c.Round.Messages
	}
	return c.strategy.Recorded()
}

// choose returns the flow with the given id in a file or, if file is empty, the flow that the flags describe.
// A file with a single flow needs no id.
func (f *strategyFlags) choose(file, id string, maxFile flow.Size) (chosenFlow, error) {
	if file != "" {
		return f.chooseFromFile(file, id, maxFile)
	}
	if id != "" {
		return chosenFlow{}, usagef("--flow chooses from a flow file, and there is none")
	}
	described, err := f.flow()
	if err != nil {
		return chosenFlow{}, err
	}
	described.Round.Manual = true // A schedule needs some rule for its rounds.
	chosen, err := compileFlow(flow.Config{Flows: []flow.Flow{described}}, 0)
	return chosen, inFlagTerms(err)
}

func (f *strategyFlags) chooseFromFile(file, id string, maxFile flow.Size) (chosenFlow, error) {
	if given := f.firstGiven(); given != "" && given != "seed" {
		return chosenFlow{}, usagef("--%s describes a strategy, and so does %s; give one or the other", given, file)
	}
	config, err := flow.Load(file, maxFile)
	if err != nil {
		return chosenFlow{}, err
	}
	if len(config.Flows) == 0 {
		return chosenFlow{}, usagef("%s has no flows", file)
	}
	var ids []string
	for _, settings := range config.Flows {
		ids = append(ids, settings.ID)
	}
	if id == "" && len(ids) == 1 {
		id = ids[0]
	}
	index := slices.Index(ids, id)
	if index < 0 {
		return chosenFlow{}, usagef("choose a flow of %s with --flow: %s", file, strings.Join(ids, ", "))
	}
	if f.set.Changed("seed") {
		config.Flows[index].Seed = &f.seed
	}
	return compileFlow(config, index)
}

func compileFlow(config flow.Config, index int) (chosenFlow, error) {
	compiled, dice, err := config.Strategy(index)
	return chosenFlow{Flow: config.Flows[index], strategy: compiled, dice: dice}, err
}
