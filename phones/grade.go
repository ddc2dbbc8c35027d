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
	Grade  string   `json:"grade"`
	When   string   `json:"when"`   // a formula in the names of [figures]
	Model  []string `json:"model"`  // any of these patterns
	ABI    []string `json:"abi"`    // any of these
	Labels []string `json:"labels"` // all of these

	when *formula.Expression
}

func defaultGrades() []Rule {
	return []Rule{{Grade: "high", When: "memory > 8"}, {Grade: "low", When: "memory <= 8"}}
}

var figureNames = []string{"memory", "cores", "ghz", "android", "sdk", "battery"}

func figures(p *Phone) []float64 {
	major, _, _ := strings.Cut(p.Android, ".")
	return []float64{float64(p.Memory), float64(p.Cores), float64(p.Gigahertz), float64(android.Number(major)), float64(p.SDK), float64(p.Battery)}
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
	r.when, err = formula.CompileWith(cmp.Or(r.When, "1"), 4<<10, figureNames...)
	return strict.At("when", err)
}

// fits is false for a phone that hides a figure which the rule asks about.
func (r *Rule) fits(p *Phone) bool {
	values := figures(p)
	unknown := func(i int) bool { return !android.Value(values[i]).Known() }
	model := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(p.Model))
		return matched
	}
	return !slices.ContainsFunc(r.when.Used(), unknown) && r.when.Eval(values) != 0 &&
		(len(r.Model) == 0 || slices.ContainsFunc(r.Model, model)) &&
		(len(r.ABI) == 0 || slices.ContainsFunc(r.ABI, func(abi string) bool { return among(p.ABIs, abi) })) &&
		!slices.ContainsFunc(r.Labels, func(label string) bool { return !among(p.Labels, label) })
}

func among(words []string, word string) bool {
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
