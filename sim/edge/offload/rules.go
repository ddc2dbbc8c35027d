package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// PolicySpec names a built-in policy, or puts one together. A file may give just the name.
type PolicySpec struct {
	Name string `json:"name"`
	// Node and VM are each a built-in rule, or an expression whose lowest score wins.
	Node string `json:"node,omitempty"`
	VM   string `json:"vm,omitempty"`
	// LocalIf and CloudIf are conditions that come before Node, in this order. A task for which one holds goes to that tier.
	LocalIf string `json:"local_if,omitempty"`
	CloudIf string `json:"cloud_if,omitempty"`
	// Run is a program and its arguments. It makes the choices that Node and VM leave open.
	Run []string `json:"run,omitempty"`
	// Timeout limits each answer of the program. The default is 30s.
	Timeout engine.Duration `json:"timeout,omitempty"`
	// New makes a policy written in Go. It is called once for each run, from several goroutines at once.
	New func(Setting) Policy `json:"-"`
}

// Shorthand implements strict.Shorthander.
func (p *PolicySpec) Shorthand(name string) { p.Name = name }

type (
	nodeRule func(*Task, Nodes) Tier
	vmRule   func(*Task, VMs) int
)

// The built-in rules, each in the order of its names. The first of each kind is the default.
var (
	nodeRuleNames = []string{"share", "local", "edge", "cloud", "random", "greedy"}
	nodeRules     = []nodeRule{
		func(_ *Task, n Nodes) Tier { return n.ByShare() },
		func(*Task, Nodes) Tier { return Device },
		func(*Task, Nodes) Tier { return Edge },
		func(*Task, Nodes) Tier { return Cloud },
		func(_ *Task, n Nodes) Tier { return n.Tiers()[n.w.choices.IntN(len(n.Tiers()))] },
		bestNode(func(_ *world, _ *Task, o Offer) float64 { return o.Delay }),
	}
	vmRuleNames = []string{"worst_fit", "first_fit", "next_fit", "best_fit", "random_fit"}
	vmRules     = []vmRule{atEdge(VMs.WorstFit), atEdge(VMs.FirstFit), atEdge(VMs.NextFit), atEdge(VMs.BestFit), atEdge(VMs.RandomFit)}
)

// atEdge returns a rule that uses fit at the edge, and worst fit in the other tiers, as EdgeCloudSim does.
func atEdge(fit func(VMs) int) vmRule {
	return func(_ *Task, v VMs) int {
		if v.Tier() == Edge {
			return fit(v)
		}
		return v.WorstFit()
	}
}

// rules is a policy that does not learn.
type rules struct {
	conditions []condition
	node       nodeRule
	vm         vmRule
}

func (r *rules) Node(t *Task, n Nodes) (Tier, error) {
	if tier, ok := firstHolding(r.conditions, n); ok {
		return tier, nil
	}
	return r.node(t, n), nil
}

func (r *rules) VM(t *Task, v VMs) (int, error) { return r.vm(t, v), nil }
func (*rules) Learn(*Task, *Outcome) error      { return nil }

// A policyMaker is a checked PolicySpec, which makes a Policy for each run.
type policyMaker struct {
	name string
	make func(context.Context, Setting) (Policy, error)
}

func (s *system) compilePolicies(specs []PolicySpec, dir string) (makers []policyMaker, err error) {
	var names engine.Names
	err = engine.CheckEach("policies", specs, func(p PolicySpec) error {
		if err := names.Declare(p.Name); err != nil {
			return err
		}
		maker, err := s.compilePolicy(p, dir)
		makers = append(makers, policyMaker{p.Name, maker})
		return err
	})
	return makers, err
}

var errNoDevice = errors.New("local needs devices that can run tasks: give `device` its mips")

func (s *system) compilePolicy(p PolicySpec, dir string) (func(context.Context, Setting) (Policy, error), error) {
	switch {
	case p.New != nil:
		return func(_ context.Context, setting Setting) (Policy, error) { return p.New(setting), nil }, nil
	case p.Node == "" && p.VM == "" && p.LocalIf == "" && p.CloudIf == "" && len(p.Run) == 0:
		i, err := engine.Choose(p.Name, slices.Concat(nodeRuleNames, vmRuleNames)...)
		if err != nil {
			return nil, fmt.Errorf("the policy %w; one of your own needs node, vm or run", err)
		}
		if i < len(nodeRuleNames) {
			p.Node = p.Name
		} else {
			p.VM = p.Name
		}
	}
	if engine.SameName(p.Node, "local") && s.device == nil {
		return nil, errNoDevice
	}
	conditions, err := s.compileConditions(p)
	if err != nil {
		return nil, err
	}
	node, err := compileRule(p.Node, nodeRuleNames, nodeRules, bestNode)
	if err != nil {
		return nil, strict.At("node", err)
	}
	vm, err := compileRule(p.VM, vmRuleNames, vmRules, bestVM)
	if err != nil {
		return nil, strict.At("vm", err)
	}
	if err := engine.CheckDuration("timeout", p.Timeout, 0); err != nil {
		return nil, err
	}
	return func(ctx context.Context, setting Setting) (Policy, error) {
		if len(p.Run) > 0 {
			return startProgram(ctx, p, dir, setting, rules{conditions, node, vm})
		}
		return &rules{conditions, node, vm}, nil
	}, nil
}

// compileRule returns the known rule that text names, or the first known rule if text is empty.
// Any other text is an expression, of which best makes a rule.
func compileRule[R any](text string, names []string, known []R, best func(score) R) (rule R, err error) {
	if i, err := engine.Choose(cmp.Or(text, names[0]), names...); err == nil {
		return known[i], nil
	}
	f, err := formula.CompileWith(text, engine.MaxExpression, variables[:]...)
	if err != nil {
		return rule, fmt.Errorf("neither a built-in rule (%s) nor an expression: %w", strings.Join(names, ", "), err)
	}
	return best(func(w *world, t *Task, o Offer) float64 {
		// The order is that of variables.
		w.values = [...]float64{
			o.Delay, o.Processing, o.Network, o.Energy, o.Cost, o.Load, float64(o.Running), o.MIPS,
			boolToFloat(o.Tier == Device), boolToFloat(o.Tier == Edge), boolToFloat(o.Tier == Cloud), boolToFloat(o.Remote),
			t.Length, t.Upload, t.Download, t.Deadline, t.Time, w.scoring.Float64(),
		}
		return f.Eval(w.values[:])
	}), nil
}

// variables are what a scoring expression may use.
var variables = [...]string{
	"delay", "processing", "network", "energy", "cost", "load", "running", "mips",
	"is_device", "is_edge", "is_cloud", "is_remote",
	"length", "upload", "download", "deadline", "time", "chance",
}

func boolToFloat(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// A score ranks an offer. The lowest wins, and the first of equals. Infinity and NaN never win.
type score func(*world, *Task, Offer) float64

// bestNode returns the rule that picks the tier with the lowest score, among the tiers that fit.
func bestNode(rank score) nodeRule {
	return func(t *Task, n Nodes) Tier {
		best, lowest := Nowhere, math.Inf(1)
		for _, tier := range n.Tiers() {
			o := n.At(tier)
			if !o.Fits {
				continue
			}
			if s := rank(n.w, t, o); s < lowest {
				best, lowest = tier, s
			}
		}
		return best
	}
}

// bestVM returns the rule that picks the VM with the lowest score, among the VMs with room.
func bestVM(rank score) vmRule {
	return func(t *Task, v VMs) int {
		best, lowest := -1, math.Inf(1)
		for slot := v.p.firstFit(0, v.need()); slot >= 0; slot = v.p.firstFit(slot+1, v.need()) {
			if s := rank(v.w, t, v.At(int(slot))); s < lowest {
				best, lowest = int(slot), s
			}
		}
		return best
	}
}
