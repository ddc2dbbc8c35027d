package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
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
	over    time.Duration
	batches []int
	maxWait time.Duration
	dropout float64
	seed    int64
}

func newStrategyFlags() *strategyFlags {
	f := &strategyFlags{set: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f.set.SortFlags = false
	f.set.StringVar(&f.curve, "curve", "", "release each round along the curve `F`, such as \"sin(t) + 1\"")
	f.set.StringVar(&f.domain, "domain", "", "the curve's range of t, `A,B`, such as 0,6*pi")
	f.set.DurationVar(&f.over, "over", 0, "how long the curve takes")
	f.set.IntSliceVar(&f.batches, "batches", nil, "release in batches of these `sizes`, used in a cycle")
	f.set.DurationVar(&f.maxWait, "max-wait", 0, "how long a part-filled batch waits (default 30s)")
	f.set.Float64Var(&f.dropout, "dropout", 0, "each message's `chance` to be lost, from 0 to 1")
	f.set.Int64Var(&f.seed, "seed", flow.DefaultSeed, "seed of the drops")
	return f
}

// given returns one of the flags that the user gave, or "".
func (f *strategyFlags) given() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && name == "" {
			name = flag.Name
		}
	})
	return name
}

func (f *strategyFlags) flow() (flow.Flow, error) {
	spec := strategy.Spec{Batches: f.batches, MaxWait: strategy.Duration(f.maxWait), Dropout: &f.dropout}
	switch {
	case f.curve != "" && len(f.batches) > 0:
		return flow.Flow{}, usagef("give --curve or --batches, not both")
	case f.curve != "":
		curve := strategy.Curve{F: f.curve, Over: strategy.Duration(f.over)}
		for _, bound := range splitDomain(f.domain) {
			curve.Domain = append(curve.Domain, strategy.Bound(strings.TrimSpace(bound)))
		}
		spec.Curves = []strategy.Curve{curve}
	case f.domain != "" || f.over != 0:
		return flow.Flow{}, usagef("--domain and --over need --curve")
	case len(f.batches) == 0:
		spec.Batches = []int{1}
	}
	return flow.Flow{ID: flagFlowID, Strategy: spec, Seed: &f.seed}, nil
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
	indexes = regexp.MustCompile(`\[\d+\]`)
	// flagOfKey has the keys whose flags are not simply named after their last part.
	flagOfKey = map[string]string{
		"strategy": "curve", "strategy.curves": "curve", "strategy.curves.f": "curve",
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
