//go:build linux

package main

import (
	"context"
	"regexp"
	"slices"
)

// A scenario is one section of the report, and the targets that its figures decide.
type scenario struct {
	name       string
	needs      []*tool
	contenders []contender // if it compares several; run is given only those that -only chose
	run        func(context.Context, *lab, scenario) error
}

// scenarios is in the order of the files' names.
var scenarios []scenario

// register is for the init function of a scenario's file.
func register(s ...scenario) { scenarios = append(scenarios, s...) }

func (s scenario) nameOf(c contender) string { return s.name + "/" + c.name }

// names lists all that -only can match.
func names() (all []string) {
	for _, s := range scenarios {
		all = append(all, s.name)
		for _, c := range s.contenders {
			all = append(all, s.nameOf(c))
		}
	}
	return all
}

// choose returns the scenarios that only matches, and the others cut down to the contenders that it matches.
func choose(only *regexp.Regexp) (chosen []scenario) {
	for _, s := range scenarios {
		if !only.MatchString(s.name) {
			s.contenders = slices.DeleteFunc(slices.Clone(s.contenders), func(c contender) bool { return !only.MatchString(s.nameOf(c)) })
			if len(s.contenders) == 0 {
				continue
			}
		}
		chosen = append(chosen, s)
	}
	return chosen
}

// tools returns all that s needs, perhaps with repeats.
func (s scenario) tools() []*tool {
	all := slices.Clone(s.needs)
	for _, c := range s.contenders {
		all = append(all, c.needs...)
	}
	return all
}
