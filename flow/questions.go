package flow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow/cluster/rpc"
	"github.com/simdc/deviceflow/sorter"
)

// An op is what a question asks for: a Command, or one of these.
type op string

const (
	// For whichever replica dispatches the flow.
	opStatus   op = "status"
	opTimeline op = "timeline"
	opSync     op = "sync"
	opRefate   op = "refate"
	// For a given replica.
	opJudge  op = "judge"
	opTend   op = "tend"
	opPassed op = "passed"
	opHeld   op = "held"
)

// A question is something that one replica may have to ask of another.
type question struct {
	Op   op     `json:"op"`
	Flow string `json:"flow,omitempty"`

	Selection dispatcher.Selection `json:"selection,omitzero"`
	Fate      dispatcher.Fate      `json:"fate,omitempty"`

	Ticket  uint64         `json:"ticket,omitempty"`
	Verdict sorter.Verdict `json:"verdict,omitempty"`
}

type answer struct {
	Elsewhere bool   `json:"elsewhere,omitempty"` // this replica does not dispatch the flow
	Error     string `json:"error,omitempty"`

	Status   *dispatcher.Status   `json:"status,omitempty"`
	Timeline *dispatcher.Timeline `json:"timeline,omitempty"`
	Changed  int                  `json:"changed,omitempty"`
	Passed   []sorter.Passed      `json:"passed,omitempty"`
	Held     map[string]int64     `json:"held,omitempty"` // bytes, by flow
	Ending   sorter.Result        `json:"ending,omitzero"`
}

func (a answer) err() error {
	if a.Error == "" {
		return nil
	}
	return errors.New(a.Error)
}

// askTimeout covers a takeover or a handover, and a commit after it.
const askTimeout = 12 * time.Second

// ask puts a question to a flow's dispatcher, wherever that runs.
func (p *Proxy) ask(ctx context.Context, f *flow, q question) (a answer, err error) {
	q.Flow = f.id
	finding, cancel := context.WithTimeoutCause(ctx, askTimeout, fmt.Errorf("the dispatcher of flow %s did not answer in %v", f.id, askTimeout))
	defer cancel()
	if q.Op != opRefate { // which takes as long as there are messages
		ctx = finding
	}
	for {
		a = p.perform(ctx, q)
		if a.Elsewhere {
			if owner := p.lease.current.Load().ownerOf(f.id); owner != p.holder && owner != 0 {
				a, err = p.mail.Ask(ctx, owner, q.key(), q)
			}
		}
		switch {
		case ctx.Err() != nil:
			return a, context.Cause(ctx)
		case !a.Elsewhere && !errors.Is(err, rpc.ErrGone):
			return a, a.err()
		case p.catalog.Load().byID[f.id] == nil:
			return a, fmt.Errorf("flow %q: %w", f.id, ErrNotFound)
		case p.running.Err() != nil:
			return a, ErrStopping
		case f.stopped() != nil:
			return a, f.stopped()
		}
		if err = pause(finding, 20*time.Millisecond); err != nil {
			return a, err
		}
	}
}

// askOthers puts a question to all the other living replicas at once. It returns the answers that came,
// and the first error.
func (p *Proxy) askOthers(ctx context.Context, q question) ([]answer, error) {
	living := p.lease.current.Load().living
	answers := make([]answer, len(living))
	var asking errgroup.Group
	for i, replica := range living {
		if replica != p.holder {
			asking.Go(func() (err error) {
				answers[i], err = p.mail.Ask(ctx, replica, "", q)
				return err
			})
		}
	}
	err := asking.Wait()
	return answers, err
}

// key keeps a question that is sent twice from being carried out twice.
func (q question) key() string {
	switch {
	case q.Op == opStatus || q.Op == opTimeline || q.Verdict == sorter.Ready:
		return ""
	case q.Op == opJudge:
		return strconv.FormatUint(q.Ticket, 10) // the same for the next dispatcher, should this one die
	default:
		return rand.Text()
	}
}

// perform puts a question to the flow's dispatcher, if it runs here.
func (p *Proxy) perform(ctx context.Context, q question) (a answer) {
	var d *duty
	if f := p.catalog.Load().byID[q.Flow]; f != nil {
		d = f.duty.Load()
	}
	if d == nil || !p.lease.holds(int(d.term.Load())) {
		return answer{Elsewhere: true}
	}
	var err error
	switch q.Op {
	case opStatus:
		a.Status = new(dispatcher.Status)
		*a.Status, err = d.Status(ctx)
	case opTimeline:
		a.Timeline = new(dispatcher.Timeline)
		*a.Timeline, err = d.Timeline(ctx)
	case opSync:
		err = d.Sync(ctx)
	case opRefate:
		a.Changed, err = d.Refate(ctx, q.Selection, q.Fate)
	case op(CloseRound):
		err = d.Close(ctx)
	case op(Pause):
		err = d.Pause(ctx)
	case op(Resume):
		err = d.Resume(ctx)
	case op(Flush):
		err = d.Flush(ctx)
	default:
		err = fmt.Errorf("the replica that dispatches flow %s does not know %q", q.Flow, q.Op)
	}
	if err != nil {
		a.Error, a.Elsewhere = err.Error(), errors.Is(err, dispatcher.ErrStopped)
	}
	return a
}

// handle answers another replica.
func (p *Proxy) handle(q question, reply func(answer)) {
	switch q.Op {
	case opJudge:
		if !time.Now().Before(p.lease.current.Load().expires) {
			p.disown() // this verdict may have waited out a freeze, and been given up
		}
		p.sorter.Resolve(q.Ticket, q.Verdict, func(e sorter.Result) { reply(answer{Ending: e}) })
	case opHeld:
		reply(answer{Held: heldHere(p.catalog.Load().flows)})
	case opPassed:
		reply(answer{Passed: p.sorter.PassedPaths()})
	case opTend:
		p.background.Go(func() {
			if _, err := p.renew(p.running, leaseTime); err == nil { // to learn who has come or gone
				p.tend(p.running)
			}
			reply(answer{})
		})
	default:
		p.background.Go(func() { reply(p.perform(p.open, q)) })
	}
}
