package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

// A chosenFlow is the one flow that a command works on, with its strategy compiled.
type chosenFlow struct {
	flow.Flow
	strategy *strategy.Strategy
	dice     strategy.Dice
}

// messages returns the size of a round, as far as the flow says.
func (c chosenFlow) messages() int { return cmp.Or(c.Round.Messages, c.strategy.Recorded()) }

// choose returns a flow of the file or, if there is no file, the one that the flags describe.
func (f *strategyFlags) choose(file, id string, limit flow.Size) (c chosenFlow, err error) {
	if file == "" && id != "" {
		return c, usagef("--flow chooses from a flow file, and there is none")
	} else if file == "" {
		if c.Flow, err = f.flow(); err != nil {
			return c, err
		}
		c.Round.Manual = true
		c.strategy, c.dice, err = flow.Config{Flows: []flow.Flow{c.Flow}}.Strategy(0)
		return c, inFlagTerms(err)
	}
	if given := f.given(); given != "" && given != "seed" {
		return c, usagef("--%s describes a strategy, and so does %s; give one or the other", given, file)
	}
	config, err := flow.Load(file, limit)
	if err != nil {
		return c, err
	}
	var ids []string
	for _, one := range config.Flows {
		ids = append(ids, one.ID)
	}
	i := slices.Index(ids, id)
	switch {
	case len(ids) == 0:
		return c, usagef("%s has no flows", file)
	case i < 0 && (id != "" || len(ids) > 1):
		return c, usagef("choose a flow of %s with --flow: %s", file, strings.Join(ids, ", "))
	}
	if f.set.Changed("seed") {
		config.Flows[max(i, 0)].Seed = &f.seed
	}
	c.Flow = config.Flows[max(i, 0)]
	c.strategy, c.dice, err = config.Strategy(max(i, 0))
	return c, err
}
