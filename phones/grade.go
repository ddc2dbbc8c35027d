package phones

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/phones/android"
)

// A Rule gives its grade to the phones that meet all of its conditions. The first rule that a phone meets counts.
type Rule struct {
	Grade string `json:"grade"`
	// When is a formula over a phone's memory, cores, ghz, android, sdk and battery.
	When string `json:"when"`
	// Model has patterns, of which the phone's model must match one.
	Model []string `json:"model"`
	// ABI has ABIs, of which the phone must have one.
	ABI []string `json:"abi"`
	// Labels has labels, all of which the phone must have.
	Labels []string `json:"labels"`

	when *formula.Expression
}

func defaultGrades() []Rule {
	return []Rule{{Grade: "high", When: "memory > 8"}, {Grade: "low", When: "memory <= 8"}}
}

// variableNames are the variables that [Rule.When] may use.
var variableNames = []string{"memory", "cores", "ghz", "android", "sdk", "battery"}

// variableValues returns a phone's values in the order of variableNames.
func variableValues(p *Phone) []float64 {
	major, _, _ := strings.Cut(p.Android, ".")
	return []float64{
		float64(p.Memory), float64(p.Cores), float64(p.Gigahertz),
		float64(android.Number(major)), float64(p.SDK), float64(p.Battery),
	}
}

func (r *Rule) unconditional() bool {
	return r.When == "" && len(r.Model) == 0 && len(r.ABI) == 0 && len(r.Labels) == 0
}

func (r *Rule) compile() (err error) {
	if r.Grade == "" {
		return strict.Errorf("grade", "name the grade that this rule gives")
	}
	for _, pattern := range r.Model {
		if _, err := path.Match(pattern, ""); err != nil {
			return strict.Errorf("model", "%q: %w", pattern, err)
		}
	}
	r.when, err = formula.CompileWith(cmp.Or(r.When, "1"), 4<<10, variableNames...)
	return strict.At("when", err)
}

// fits reports whether a phone meets all of the rule's conditions.
func (r *Rule) fits(p *Phone) bool {
	if !r.formulaHolds(p) {
		return false
	}
	matchesModel := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(p.Model))
		return matched
	}
	if len(r.Model) > 0 && !slices.ContainsFunc(r.Model, matchesModel) {
		return false
	}
	hasABI := func(abi string) bool { return containsFold(p.ABIs, abi) }
	if len(r.ABI) > 0 && !slices.ContainsFunc(r.ABI, hasABI) {
		return false
	}
	for _, label := range r.Labels {
		if !containsFold(p.Labels, label) {
			return false
		}
	}
	return true
}

// formulaHolds evaluates [Rule.When]. It is false if the formula uses a value that the phone does not reveal.
func (r *Rule) formulaHolds(p *Phone) bool {
	values := variableValues(p)
	for _, i := range r.when.Used() {
		if !android.Value(values[i]).Known() {
			return false
		}
	}
	return r.when.Eval(values) != 0
}

func containsFold(words []string, word string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return strings.EqualFold(w, word) })
}

// Grade returns the grade that the configuration gives a phone, or "".
func (c *Cluster) Grade(p Phone) string {
	for _, rule := range c.config.Grades {
		if rule.fits(&p) {
			return rule.Grade
		}
	}
	return ""
}
