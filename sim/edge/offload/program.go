package offload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/child"
)

// protocolVersion is told to a program at its start.
const protocolVersion = 1

// A program is a policy in another process. It reads one JSON object a line, and answers the lines that
// ask it to choose. Other lines are buffered until the next question, which saves a round trip for each.
type program struct {
	// ctx is the run's context.
	ctx     context.Context
	process *child.Process
	spec    PolicySpec
	// rules make the choices for which the spec gives a rule.
	rules rules
	// lines has the messages that have not been sent yet.
	lines bytes.Buffer
	// offers is reused for each question.
	offers []Offer
	// failed says that the program has broken the protocol, and is asked nothing more.
	failed bool
}

// A message is one line of a program's input.
type message struct {
	Hook    string   `json:"hook"`
	Task    *Task    `json:"task,omitempty"`
	Offers  []Offer  `json:"offers,omitempty"`
	Outcome *Outcome `json:"outcome,omitempty"`
}

func startProgram(ctx context.Context, spec PolicySpec, dir string, s Setting, fallback rules) (Policy, error) {
	process, err := child.Start(child.Command{
		Args:      spec.Run,
		Dir:       dir,
		Env:       []string{"PYTHONUNBUFFERED=1"},
		MaxOutput: 1 << 10,
		Stderr:    os.Stderr,
	})
	if err != nil {
		return nil, err
	}
	p := &program{ctx: ctx, process: process, spec: spec, rules: fallback}
	err = p.tell(map[string]any{
		"hook":     "start",
		"version":  protocolVersion,
		"scenario": s.Scenario,
		"devices":  s.Devices,
		"seed":     s.Rand.Uint32(),
	})
	if err != nil {
		process.Stop()
	}
	return p, err
}

func (p *program) Node(t *Task, n Nodes) (Tier, error) {
	if p.spec.Node != "" {
		return p.rules.Node(t, n)
	}
	if tier, ok := firstHolding(p.rules.conditions, n); ok {
		return tier, nil
	}
	p.offers = p.offers[:0]
	for _, tier := range n.Tiers() {
		p.offers = append(p.offers, n.At(tier))
	}
	i, err := p.choose("node", t)
	if err != nil || i < 0 {
		return Nowhere, err
	}
	return n.Tiers()[i], nil
}

func (p *program) VM(t *Task, v VMs) (int, error) {
	if p.spec.VM != "" {
		return p.rules.VM(t, v)
	}
	p.offers = slices.Grow(p.offers[:0], v.Len())
	for i := range v.Len() {
		p.offers = append(p.offers, v.At(i))
	}
	return p.choose("vm", t)
}

func (p *program) Learn(t *Task, o *Outcome) error {
	if err := p.tell(message{Hook: "learn", Task: t, Outcome: o}); err != nil {
		return err
	}
	// Only a program that is asked for no choices lets the buffer grow this large.
	const maxBuffered = 1 << 20
	if p.lines.Len() < maxBuffered {
		return nil
	}
	_, err := p.ask(message{Hook: "sync"})
	return err
}

// Close passes on the last outcomes, and lets the program finish.
func (p *program) Close() (err error) {
	defer p.process.Close()
	if !p.failed {
		_, err = p.ask(message{Hook: "sync"})
	}
	return err
}

// choose asks the program to pick one of p.offers, and returns its index or -1.
func (p *program) choose(hook string, t *Task) (int, error) {
	answer, err := p.ask(message{Hook: hook, Task: t, Offers: p.offers})
	if err != nil {
		return -1, err
	}
	i, err := strconv.Atoi(answer)
	if err != nil || i < -1 || i >= len(p.offers) {
		p.failed = true
		return -1, fmt.Errorf("%s answered %.60q to the %s hook, not a number from -1 to %d; anything else belongs on its standard error",
			strings.Join(p.spec.Run, " "), answer, hook, len(p.offers)-1)
	}
	return i, nil
}

// tell buffers a message that needs no answer.
func (p *program) tell(m any) error { return json.NewEncoder(&p.lines).Encode(m) }

// ask sends the buffered messages and then m, and returns the answer.
func (p *program) ask(m message) (string, error) {
	if err := p.tell(m); err != nil {
		return "", err
	}
	defer p.lines.Reset()
	question := bytes.TrimSuffix(p.lines.Bytes(), []byte("\n"))
	timeout := cmp.Or(time.Duration(p.spec.Timeout), 30*time.Second)
	answer, err := p.process.Ask(p.ctx, question, timeout)
	if err != nil {
		p.failed = true
		return "", fmt.Errorf("the %s hook: %w", m.Hook, err)
	}
	return string(bytes.TrimSpace(answer)), nil
}
