package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

// flagFlowID is the id of the flow that flags describe.
const flagFlowID = "default"

// strategyFlags describe one flow's strategy on the command line.
type strategyFlags struct {
	set     *pflag.FlagSet
	curve   string
	domain  string
	trace   traceFlags
	stages  string
	over    time.Duration
	rate    string
	batches []int
	maxWait time.Duration
	spacing string
	zone    string
	delay   string
	dropout string
	seed    int64
}

func newStrategyFlags() *strategyFlags {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SortFlags = false
	f := &strategyFlags{set: set}
	set.StringVar(&f.curve, "curve", "", "release each round along the curve `F`, such as \"sin(t) + 1\"")
	set.StringVar(&f.domain, "domain", "", "the curve's range of t, `A,B`, such as 0,6*pi")
	f.trace.add(set)
	set.StringVar(&f.zone, "time-zone", "", "the `zone` of a trace's local timestamps, such as Europe/Berlin, if its clocks change")
	set.Func("stages", "or along ramps, each `D:R` to the rate R in the time D, such as 30s:100,1m:100,10s:0; may be repeated",
		func(more string) error {
			f.stages = strings.Trim(f.stages+","+more, ",")
			return nil
		})
	set.DurationVar(&f.over, "over", 0, "how long the curve takes; it stretches a trace or stages")
	set.StringVar(&f.rate, "rate", "", "release `R` messages a second: a number, or an expression in t such as \"200 + 100*sin(t/60)\"")
	set.IntSliceVar(&f.batches, "batches", nil, "release in batches of these `sizes`, used in a cycle")
	set.DurationVar(&f.maxWait, "max-wait", 0, "how long a part-filled batch waits (default 30s)")
	set.StringVar(&f.spacing, "spacing", "",
		"the `kind` of gaps between a curve's or a rate's messages: even (default), or poisson for random ones")
	set.StringVar(&f.delay, "delay", "",
		"each message's `wait`: 2s, or as in a file, \"{lognormal: {median: 2s, sigma: 1}, per: device}\"")
	set.StringVar(&f.dropout, "dropout", "",
		"each message's `chance` to be lost, from 0 to 1; or in t; or \"{chance: 0.1, per: device}\"")
	set.Int64Var(&f.seed, "seed", flow.DefaultSeed, "seed of all that is drawn")
	return f
}

// firstGiven returns the name of the first flag in the set that the user gave, or "". Of the flags above, --seed comes last.
func (f *strategyFlags) firstGiven() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && name == "" {
			name = flag.Name
		}
	})
	return name
}

// onlySeedGiven reports whether the user gave no flag of the set but --seed.
func (f *strategyFlags) onlySeedGiven() bool {
	only := true
	f.set.VisitAll(func(flag *pflag.Flag) { only = only && flag.Changed == (flag.Name == "seed") })
	return only
}

// hasCurve reports whether the flags give a curve, in any of its three forms.
func (f *strategyFlags) hasCurve() bool { return f.curve != "" || f.trace.path != "" || f.stages != "" }

// kinds returns the names of the given flags that each choose a kind of strategy.
func (f *strategyFlags) kinds() []string {
	var names []string
	add := func(name string, given bool) {
		if given {
			names = append(names, name)
		}
	}
	add("curve", f.curve != "")
	add("trace", f.trace.path != "")
	add("stages", f.stages != "")
	add("rate", f.rate != "")
	add("batches", len(f.batches) > 0)
	return names
}

// flow returns the flow that the flags describe. It has only an id, a strategy and a seed.
func (f *strategyFlags) flow() (flow.Flow, error) {
	spec := strategy.Spec{
		Batches:  f.batches,
		MaxWait:  strategy.Duration(f.maxWait),
		Rate:     strategy.Bound(f.rate),
		Spacing:  strategy.Spacing(f.spacing),
		TimeZone: f.zone,
	}
	if err := f.trace.check(); err != nil {
		return flow.Flow{}, err
	}
	kinds := f.kinds()
	switch {
	case len(kinds) > 1:
		return flow.Flow{}, usagef("give --%s or --%s, not both", kinds[0], kinds[1])
	case f.domain != "" && f.curve == "":
		return flow.Flow{}, usagef("--domain and --over need --curve")
	case f.hasCurve():
		curve, err := f.curveSpec()
		if err != nil {
			return flow.Flow{}, err
		}
		spec.Curves = []strategy.Curve{curve}
	case f.over != 0:
		return flow.Flow{}, usagef("--domain and --over need --curve; --over also goes with --trace and --stages")
	case len(kinds) == 0:
		spec.Batches = []int{1} // Each message leaves as it comes.
	}
	if err := decodeFlag("delay", f.delay, &spec.Delay); err != nil {
		return flow.Flow{}, err
	}
	if err := decodeFlag("dropout", f.dropout, &spec.Dropout); err != nil {
		return flow.Flow{}, err
	}
	return flow.Flow{ID: flagFlowID, Strategy: spec, Seed: &f.seed}, nil
}

// curveSpec returns the curve that --curve, --trace or --stages describes.
func (f *strategyFlags) curveSpec() (strategy.Curve, error) {
	stages, err := parseStages(f.stages)
	if err != nil {
		return strategy.Curve{}, err
	}
	curve := strategy.Curve{F: f.curve, Trace: f.trace.spec(), Stages: stages, Over: strategy.Duration(f.over)}
	for _, bound := range splitDomain(f.domain) {
		curve.Domain = append(curve.Domain, strategy.Bound(strings.TrimSpace(bound)))
	}
	return curve, nil
}

// parseStages reads a list such as 30s:100,1m:100. A stage of no length is a jump to the rate at which the next begins.
func parseStages(text string) ([]strategy.Stage, error) {
	var stages []strategy.Stage
	var jump *float64
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		length, rate, _ := strings.Cut(part, ":")
		over, lengthErr := time.ParseDuration(length)
		to, rateErr := strconv.ParseFloat(rate, 64)
		if lengthErr != nil || rateErr != nil {
			return nil, usagef("--stages: %q is not a time and a rate such as 30s:100", part)
		}
		if over == 0 {
			jump = &to
			continue
		}
		stages = append(stages, strategy.Stage{Over: strategy.Duration(over), Rate: jump, To: &to})
		jump = nil
	}
	if jump != nil {
		return nil, usagef("--stages: a jump such as 0s:500 needs a stage after it, such as 1m:500")
	}
	return stages, nil
}

// splitDomain splits at the commas outside parentheses, since a bound may be pow(2, 3).
func splitDomain(text string) []string {
	var bounds []string
	for part := range strings.SplitSeq(strings.Trim(text, "[] "), ",") {
		last := len(bounds) - 1
		inParentheses := last >= 0 && strings.Count(bounds[last], "(") > strings.Count(bounds[last], ")")
		if inParentheses {
			bounds[last] += "," + part
		} else if part != "" {
			bounds = append(bounds, part)
		}
	}
	return bounds
}
