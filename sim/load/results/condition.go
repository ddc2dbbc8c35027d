package results

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/strategy"
)

// A Condition is a threshold on a summary's figures, such as "p99_ms < 200 && error_rate < 1%".
type Condition struct {
	source     string
	expression *formula.Expression
}

// Compile checks a condition. The figures that it may name are those of a summary in JSON.
func Compile(source string) (*Condition, error) {
	if err := checkPercentages(source); err != nil {
		return nil, err
	}
	expression, err := formula.CompileWithPaths(normalize(source), strategy.DefaultMaxFormula, figureNames, checkPath)
	if err != nil {
		return nil, err
	}
	if len(expression.Used())+len(expression.Paths()) == 0 || !strings.ContainsAny(source, "<>=") {
		return nil, errors.New(`give a condition on the summary, such as "p99_ms < 200 && error_rate < 0.01"`)
	}
	return &Condition{source: sheet.Plain(source), expression: expression}, nil
}

var (
	// dottedStatus finds statuses.503 and statuses.5xx, which the parser would take for a fraction.
	dottedStatus = regexp.MustCompile(`\bstatuses\.(\d\w*)`)
	// clauseEnd finds what stands between two comparisons.
	clauseEnd = regexp.MustCompile(`&&|\|\||\band\b|\bor\b|$`)
	// quantity finds a number with a unit. It also finds strings, so that nothing inside one is taken for a number.
	quantity = regexp.MustCompile(`"[^"]*"|'[^']*'|\b(\d+(?:\.\d+)?) *(\pL+\b|% *(?:$|[<>=!)]))`)
	seconds  = regexp.MustCompile(`(^|[^\d ]) *\bseconds\b`)
)

// checkPercentages refuses a percentage in a comparison that has no share. "ok_rate > 99%" would hold at one success a second.
func checkPercentages(source string) error {
	for _, clause := range clauseEnd.Split(source, -1) {
		if strings.Contains(clause, "error_rate") || strings.ContainsAny(clause, "/*") {
			continue
		}
		for _, parts := range quantity.FindAllStringSubmatch(clause, -1) {
			if strings.HasPrefix(parts[2], "%") {
				const examples = `"error_rate < 1%" or "ok / sent > 99%"`
				return fmt.Errorf("%s%% is compared with a figure that is no share; write one such as %s", parts[1], examples)
			}
		}
	}
	return nil
}

// normalize rewrites the spellings that an expression does not have: 200ms, 1% and statuses.503.
func normalize(source string) string {
	source = dottedStatus.ReplaceAllString(source, `statuses["$1"]`)
	var normal strings.Builder
	start := 0
	for _, end := range clauseEnd.FindAllStringIndex(source, -1) {
		normal.WriteString(withoutUnits(source[start:end[0]]) + source[end[0]:end[1]])
		start = end[1]
	}
	return normal.String()
}

// withoutUnits converts the quantities in one comparison to the unit of its figures. It leaves a time as it is, for the parser
// to refuse, unless those are all in milliseconds or all in seconds.
func withoutUnits(clause string) string {
	inMillis, inSeconds := strings.Contains(clause, "_ms"), seconds.MatchString(clause)
	return quantity.ReplaceAllStringFunc(clause, func(text string) string {
		parts := quantity.FindStringSubmatch(text)
		number, err := strconv.ParseFloat(parts[1], 64)
		if err != nil { // It is a string.
			return text
		}
		if rest, isPercent := strings.CutPrefix(parts[2], "%"); isPercent {
			return parts[1] + "e-2" + rest
		}
		unit := units.TimeUnit(parts[2])
		switch {
		case unit == 0 || inMillis == inSeconds:
			return text
		case inMillis:
			return strconv.FormatFloat(number*float64(unit)/1e6, 'f', -1, 64)
		}
		return strconv.FormatFloat(number*unit.Seconds(), 'f', -1, 64)
	})
}

// CheckSteps returns an error if the condition names a step that is not among the given ones.
func (c *Condition) CheckSteps(steps []string) error {
	for _, path := range c.expression.Paths() {
		switch {
		case path[0] != "steps" || slices.Contains(steps, path[1]):
		case len(steps) == 0:
			return fmt.Errorf("there is no step %q: only a scenario has steps", path[1])
		default:
			return unknown("step", path[1], steps)
		}
	}
	return nil
}

// Mentions reports whether the condition has one of the names of figures, for the whole test or for a step.
func (c *Condition) Mentions(names ...string) bool {
	return slices.ContainsFunc(c.figures(), func(path []string) bool { return slices.Contains(names, path[len(path)-1]) })
}

// figures returns the paths of all figures that the condition mentions.
func (c *Condition) figures() (paths [][]string) {
	for _, i := range c.expression.Used() {
		paths = append(paths, figureNames[i:i+1])
	}
	return append(paths, c.expression.Paths()...)
}

// String returns the condition as the user wrote it.
func (c *Condition) String() string { return c.source }

// Check reports whether the condition holds, and what its figures are. It does not hold if one of them is absent.
func (c *Condition) Check(s *Summary) (holds bool, figures string) {
	var values []float64
	for _, name := range figureNames {
		values = append(values, s.figure([]string{name}))
	}
	for _, path := range c.expression.Paths() {
		values = append(values, s.figure(path))
	}
	truth := c.expression.Eval(values)
	holds = truth != 0 && !math.IsNaN(truth)

	var found []string
	for _, path := range c.figures() {
		name := sheet.Plain(strings.Join(path, "."))
		if value := s.figure(path); math.IsNaN(value) {
			holds = false
			found = append(found, name+" is absent, with nothing to measure")
		} else {
			found = append(found, name+" is "+strconv.FormatFloat(value, 'f', -1, 64))
		}
	}
	return holds, strings.Join(found, ", ")
}

// Expect adds a remark on each condition, and a failure if it is false.
func (s *Summary) Expect(conditions ...*Condition) {
	for _, c := range conditions {
		if holds, figures := c.Check(s); holds {
			s.passes = append(s.passes, fmt.Sprintf("%s holds: %s.", c, figures))
		} else {
			s.fail(fmt.Sprintf("The condition %s is false", c), fmt.Sprintf("%s is false: %s.", c, figures))
		}
	}
}

// StepNames returns the names of the steps, in the order of their scenario.
func (s *Summary) StepNames() (names []string) {
	for _, plan := range s.tests.plans {
		names = append(names, plan.Steps...)
	}
	var distinct []string
	for _, name := range slices.Concat(names, s.tally.stepNames) {
		if !slices.Contains(distinct, name) && len(distinct) < maxKinds {
			distinct = append(distinct, name)
		}
	}
	return distinct
}
