package simdc

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/strategy"
)

// intervals is SimDC's specific_interval, which becomes curves.
type intervals struct {
	schedule
	Intervals json.RawMessage `json:"intervals"`
	Rules     struct {
		Domains   [][]float64 `json:"domains"`
		Functions []string    `json:"functions"`
	} `json:"dispatch_rules"`
}

func (v *intervals) spec() (spec strategy.Spec, err error) {
	n := len(v.Rules.Functions)
	if spec.TimeZone, err = v.check(n); err != nil {
		return spec, err
	}
	if n == 0 || len(v.Rules.Domains) != n {
		return spec, strict.Errorf("dispatch_rules", "needs one domain and one function for each interval")
	}
	curves := make([]strategy.Curve, n)
	if spec.TimeZone == "" {
		err = v.placeRelative(curves)
	} else {
		err = v.placeAbsolute(curves)
	}
	if err != nil {
		return spec, strict.At("intervals", err)
	}
	for i, c := range curves {
		var isZero bool
		if c.F, isZero, err = fromPython(v.Rules.Functions[i]); err != nil {
			return spec, strict.At(fmt.Sprintf("dispatch_rules.functions[%d]", i), err)
		}
		if isZero {
			continue // a flow says this by a gap between its windows
		}
		for _, bound := range v.Rules.Domains[i] {
			c.Domain = append(c.Domain, strategy.Bound(strconv.FormatFloat(bound, 'f', -1, 64)))
		}
		c.Dropout, c.Discard = v.drops(i)
		spec.Curves = append(spec.Curves, c)
	}
	return spec, nil
}

// placeRelative sets each curve's window from a pair of seconds after the round's close.
func (v *intervals) placeRelative(curves []strategy.Curve) error {
	var pairs [][]float64
	if json.Unmarshal(v.Intervals, &pairs) != nil || len(pairs) != len(curves) {
		return fmt.Errorf("expected %d pairs of seconds, one for each function", len(curves))
	}
	for i, pair := range pairs {
		if len(pair) != 2 {
			return strict.Errorf(fmt.Sprintf("[%d]", i), "expected a start and an end")
		}
		curves[i].Start = strategy.After(seconds(pair[0]))
		curves[i].Over = strategy.Duration(seconds(pair[1] - pair[0]))
	}
	return nil
}

// placeAbsolute sets each curve's window from a pair of timestamps for each round.
func (v *intervals) placeAbsolute(curves []strategy.Curve) error {
	var rounds [][][]string
	if json.Unmarshal(v.Intervals, &rounds) != nil || len(rounds) == 0 {
		return errors.New("expected a list of pairs of timestamps for each round")
	}
	for r, round := range rounds {
		if len(round) != len(curves) {
			return strict.Errorf(fmt.Sprintf("[%d]", r), "has %d intervals for %d functions", len(round), len(curves))
		}
		for i, pair := range round {
			over, err := length(pair)
			if c := curves[i]; err == nil && r > 0 && over != c.Over {
				err = fmt.Errorf("lasts %v, and %v in the first round; a flow's window has one length for all rounds", over, c.Over)
			}
			if err != nil {
				return strict.At(fmt.Sprintf("[%d][%d]", r, i), err)
			}
			curves[i].Start = append(curves[i].Start, pair[0])
			curves[i].Over = over
		}
	}
	return nil
}

// length returns the time between a pair of timestamps. Like SimDC, it goes by the wall clock and ignores daylight saving.
func length(pair []string) (strategy.Duration, error) {
	if len(pair) != 2 {
		return 0, errors.New("expected a start and an end")
	}
	start, err := units.ParseTimestamp(pair[0], time.UTC)
	if err != nil {
		return 0, err
	}
	end, err := units.ParseTimestamp(pair[1], time.UTC)
	if err != nil {
		return 0, err
	}
	return strategy.Duration(end.Sub(start)), nil
}

var (
	module      = regexp.MustCompile(`\b(math|np|numpy)\.`)
	conditional = regexp.MustCompile(`^(.+?) if (.+?) else (.+)$`)
	synonyms    = strings.NewReplacer("fabs(", "abs(", "power(", "pow(", "maximum(", "max(", "minimum(", "min(")
)

// fromPython translates a function, and reports whether it is the constant zero. It evaluates no Python.
func fromPython(source string) (f string, isZero bool, err error) {
	f = module.ReplaceAllString(strings.TrimSpace(source), "")
	if strings.Contains(f, "//") { // it would begin a comment
		return "", false, errors.New("write floor(a / b) for a // b")
	}
	f = rewriteConditionals(synonyms.Replace(f))
	compiled, err := formula.Compile(f, strategy.DefaultMaxFormula)
	if err != nil {
		return "", false, err
	}
	return f, !compiled.UsesT() && compiled.At(0) == 0, nil
}

// rewriteConditionals turns Python's "a if c else b" into "c ? a : (b)", where that is the whole expression or its last part.
func rewriteConditionals(f string) string {
	parts := conditional.FindStringSubmatch(f)
	if parts == nil || strings.Count(parts[1], "(") != strings.Count(parts[1], ")") {
		return f
	}
	return fmt.Sprintf("%s ? %s : (%s)", parts[2], parts[1], rewriteConditionals(parts[3]))
}
