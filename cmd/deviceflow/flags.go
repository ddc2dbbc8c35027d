package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// flagFlowID is the id of the flow that flags describe.
const flagFlowID = "default"

// strategyFlags describe one flow's strategy on the command line.
type strategyFlags struct {
	set     *pflag.FlagSet
	curve   string
	domain  string
	trace   string
	stages  string
	over    time.Duration
	rate    string
	batches []int
	maxWait time.Duration
	spacing string
	delay   string
	dropout string
	seed    int64
}

func newStrategyFlags() *strategyFlags {
	f := &strategyFlags{set: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f.set.SortFlags = false
	f.set.StringVar(&f.curve, "curve", "", "release each round along the curve `F`, such as \"sin(t) + 1\"")
	f.set.StringVar(&f.domain, "domain", "", "the curve's range of t, `A,B`, such as 0,6*pi")
	f.set.StringVar(&f.trace, "trace", "", "or along this CSV `file` of times and rates, or of the times of events")
	f.set.StringVar(&f.stages, "stages", "", "or along ramps, each `D:R` to the rate R in the time D, such as 30s:100,1m:100,10s:0")
	f.set.DurationVar(&f.over, "over", 0, "how long the curve takes; it stretches a trace or stages")
	f.set.StringVar(&f.rate, "rate", "", "release `R` messages a second: a number, or an expression in t such as \"200 + 100*sin(t/60)\"")
	f.set.IntSliceVar(&f.batches, "batches", nil, "release in batches of these `sizes`, used in a cycle")
	f.set.DurationVar(&f.maxWait, "max-wait", 0, "how long a part-filled batch waits (default 30s)")
	f.set.StringVar(&f.spacing, "spacing", "", "the `kind` of gaps between a curve's or a rate's messages: even (default), or poisson for random ones")
	f.set.StringVar(&f.delay, "delay", "", "each message's `wait`: 2s, or as in a file, \"{lognormal: {median: 2s, sigma: 1}, per: device}\"")
	f.set.StringVar(&f.dropout, "dropout", "", "each message's `chance` to be lost, from 0 to 1; or in t; or \"{chance: 0.1, per: device}\"")
	f.set.Int64Var(&f.seed, "seed", flow.DefaultSeed, "seed of all that is drawn")
	return f
}

// given returns the first of the flags that the user gave, or "". The seed comes last.
func (f *strategyFlags) given() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && name == "" {
			name = flag.Name
		}
	})
	return name
}

// kinds returns the flags that each choose a kind of strategy, of those that have a value.
func (f *strategyFlags) kinds() []string {
	has := map[string]bool{"curve": f.curve != "", "trace": f.trace != "", "stages": f.stages != "", "rate": f.rate != "", "batches": len(f.batches) > 0}
	return slices.DeleteFunc([]string{"curve", "trace", "stages", "rate", "batches"}, func(name string) bool { return !has[name] })
}

func (f *strategyFlags) flow() (flow.Flow, error) {
	spec := strategy.Spec{Batches: f.batches, MaxWait: strategy.Duration(f.maxWait), Rate: strategy.Bound(f.rate), Spacing: strategy.Spacing(f.spacing)}
	kinds := f.kinds()
	curve := strategy.Curve{F: f.curve, Over: strategy.Duration(f.over)}
	for _, bound := range splitDomain(f.domain) {
		curve.Domain = append(curve.Domain, strategy.Bound(strings.TrimSpace(bound)))
	}
	if f.trace != "" {
		curve.Trace = &strategy.File{Path: f.trace}
	}
	var err error
	curve.Stages, err = parseStages(f.stages)
	switch {
	case len(kinds) > 1:
		err = usagef("give --%s or --%s, not both", kinds[0], kinds[1])
	case f.domain != "" && f.curve == "":
		err = usagef("--domain and --over need --curve")
	case f.curve+f.trace+f.stages != "":
		spec.Curves = []strategy.Curve{curve}
	case f.over != 0:
		err = usagef("--domain and --over need --curve; --over also goes with --trace and --stages")
	case len(kinds) == 0:
		spec.Batches = []int{1}
	}
	err = cmp.Or(err, decodeFlag("delay", f.delay, &spec.Delay), decodeFlag("dropout", f.dropout, &spec.Dropout))
	return flow.Flow{ID: flagFlowID, Strategy: spec, Seed: &f.seed}, err
}

// decodeFlag reads a flag that has a file's syntax: one value, or keys and values with or without braces.
func decodeFlag[T any, P interface {
	*T
	strict.Shorthander
}](name, text string, into *P) error {
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	*into = new(T)
	if !keyed.MatchString(text) {
		(*into).Shorthand(text)
		return nil
	}
	if text[0] != '{' {
		text = "{" + text + "}"
	}
	_, err := strict.Decode("", []byte(text), *into)
	if fault, ok := errors.AsType[*strict.Error](err); ok {
		fault.Line = 0
		return usagef("--%s: %w", name, fault)
	}
	return err
}

func parseStages(text string) (stages []strategy.Stage, err error) {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		length, rate, _ := strings.Cut(part, ":")
		over, badLength := time.ParseDuration(length)
		to, badRate := strconv.ParseFloat(rate, 64)
		if badLength != nil || badRate != nil {
			return nil, usagef("--stages: %q is not a time and a rate such as 30s:100", part)
		}
		stages = append(stages, strategy.Stage{Over: strategy.Duration(over), To: &to})
	}
	return stages, nil
}

// splitDomain splits at the commas outside parentheses, since a bound may be pow(2, 3).
func splitDomain(text string) (bounds []string) {
	for part := range strings.SplitSeq(strings.Trim(text, "[] "), ",") {
		if last := len(bounds) - 1; last >= 0 && strings.Count(bounds[last], "(") > strings.Count(bounds[last], ")") {
			bounds[last] += "," + part
		} else if part != "" {
			bounds = append(bounds, part)
		}
	}
	return bounds
}

var (
	keyed      = regexp.MustCompile(`^(\{|\w+:)`)
	withinFlag = regexp.MustCompile(`(?:^|\.)(delay|dropout|stages|ack_reply|drop_reply)\.(.+)`)
	indexes    = regexp.MustCompile(`\[\d+\]`)
	// flagOfKey has the keys whose flags are not simply named after their last part.
	flagOfKey = map[string]string{
		"round": "round-messages", "strategy": "curve", "strategy.curves": "curve", "strategy.curves.f": "curve",
		"tls.cert": "tls-cert", "tls.key": "tls-key", "upstream_tls": "upstream-ca", "upstream_tls.ca": "upstream-ca",
		"round.manual": "round-manual", "round.messages": "round-messages", "round.idle": "round-idle", "round.timeout": "round-timeout",
	}
)

// inFlagTerms words an error about a configuration that flags made by the flag at fault.
func inFlagTerms(err error) error {
	if errors.Is(err, strategy.ErrNoRound) {
		return usagef("%w: add --round-messages N, --round-idle D, --round-timeout D or --round-manual", strategy.ErrNoRound)
	}
	fault, ok := errors.AsType[*strict.Error](err)
	if !ok {
		return err
	}
	key := strings.TrimPrefix(indexes.ReplaceAllString(fault.Path, ""), "flows.")
	if within := withinFlag.FindStringSubmatch(key); within != nil {
		return usagef("--%s: %s: %w", strings.ReplaceAll(within[1], "_", "-"), within[2], fault.Err)
	}
	name := cmp.Or(flagOfKey[key], strings.ReplaceAll(key[strings.LastIndex(key, ".")+1:], "_", "-"))
	return usageError{fmt.Errorf("--%s: %w", name, fault.Err)}
}

// sizeValue lets a flag take a size with a unit.
type sizeValue struct{ *flow.Size }

func (s sizeValue) Set(text string) error { return s.UnmarshalText([]byte(text)) }
func (sizeValue) Type() string            { return "size" }

func addMaxFile(set *pflag.FlagSet) *flow.Size {
	limit := flow.DefaultMaxFile
	set.Var(sizeValue{&limit}, "max-file", "limit on the size of the flow file")
	return &limit
}
