package flow

import (
	"context"
	"strconv"
	"sync"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow/cluster"
	"github.com/simdc/deviceflow/flow/cluster/rpc"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/sorter/gate"
)

// An operation is what a request between replicas asks for. Each [Command] is one too.
//
// The operations and the JSON keys below travel between replicas, which may be different builds during an upgrade.
// They must not change with the Go names.
type operation string

// These operations go to whichever replica runs a flow's dispatcher.
const (
	opStatus   operation = "status"
	opTimeline operation = "timeline"
	opSync     operation = "sync"
	opResend   operation = "resend"
	opPurge    operation = "purge"
)

// These operations go to a given replica.
const (
	opResolve   operation = "judge"
	opReconcile operation = "tend"
	opPassed    operation = "passed"
	opHeld      operation = "held"
)

// A request is what one replica asks of another. Its operation decides which other fields are set.
type request struct {
	Op        operation            `json:"op"`
	Flow      string               `json:"flow,omitempty"`
	Selection dispatcher.Selection `json:"selection,omitzero"`
	// Serial names the held request that is to get Verdict, among those of the replica that is asked.
	Serial  uint64       `json:"ticket,omitempty"`
	Verdict gate.Verdict `json:"verdict,omitempty"`
}

// A response answers a request. The request's operation decides which fields are set.
type response struct {
	// NotOwner means that the replica does not run the flow's dispatcher, and so has done nothing.
	NotOwner bool   `json:"elsewhere,omitempty"`
	Error    string `json:"error,omitempty"`

	Status   *dispatcher.Status   `json:"status,omitempty"`
	Timeline *dispatcher.Timeline `json:"timeline,omitempty"`
	// Changed is how many failed messages were sent again or purged.
	Changed int             `json:"changed,omitempty"`
	Passed  []sorter.Passed `json:"passed,omitempty"`
	// HeldBytes is the size of the bodies that the replica holds, by flow.
	HeldBytes map[string]int64 `json:"held,omitempty"`
	Result    gate.Result      `json:"ending,omitzero"`
}

// peers makes this replica's calls to the others, and answers theirs. A call that is for this replica is carried
// out directly, so callers need not know where a dispatcher runs or a request is held.
type peers struct {
	*services
	catalog    *catalog
	supervisor *supervisor
	endpoint   *rpc.Endpoint[request, response]

	// lifetime ends the goroutines that background counts.
	lifetime   context.Context
	background sync.WaitGroup
}

func newPeers(lifetime context.Context, s *services, c *catalog, dispatchers *supervisor) *peers {
	p := &peers{services: s, catalog: c, supervisor: dispatchers, lifetime: lifetime}
	p.endpoint = rpc.New(s.store, s.node.Self(), p.handle)
	return p
}

// start begins to send and receive calls. The node must have joined.
func (p *peers) start() { p.background.Go(func() { p.endpoint.Run(p.lifetime) }) }

// wait returns once the lifetime has ended and all calls from other replicas have been answered.
func (p *peers) wait() { p.background.Wait() }

// resendUnanswered is called after each heartbeat. It waits until the list of members can be trusted,
// because a call to a replica that is missing from the list is given up.
func (p *peers) resendUnanswered() {
	if lease := p.node.Lease(); lease.Settled() {
		p.endpoint.Resend(lease.Members)
	}
}

// callOthers sends a request to all other members at once. It returns their responses, and the first error.
func (p *peers) callOthers(ctx context.Context, op operation) ([]response, error) {
	return p.endpoint.CallAll(ctx, p.node.Others(), request{Op: op})
}

// announce asks the other replicas to reconcile now, and reports whether all did so in good time.
// Any that did not will at its next heartbeat.
func (p *peers) announce(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*cluster.HeartbeatInterval)
	defer cancel()
	_, err := p.callOthers(ctx, opReconcile)
	return err == nil
}

// requestReconcile tells another replica that a flow is waiting for it, and does not wait for the answer.
func (p *peers) requestReconcile(replica shelf.ReplicaID) {
	if replica != p.node.Self() {
		p.endpoint.Go(replica, "", request{Op: opReconcile}, func(response, error) {})
	}
}

// resolve passes a verdict to the replica that holds a request. If that replica has gone, so has the device's
// connection, and done gets the zero Result.
func (p *peers) resolve(held shelf.Origin, verdict gate.Verdict, done func(gate.Result)) {
	if held.Replica == p.node.Self() {
		p.sorter.Resolve(held.Serial, verdict, done)
		return
	}
	// The key is the same for any dispatcher, so one that takes the flow over gets the first verdict's result.
	// Ready is only a question, whose answer changes, so it has no key.
	key := ""
	if verdict != gate.Ready {
		key = strconv.FormatUint(held.Serial, 10)
	}
	r := request{Op: opResolve, Serial: held.Serial, Verdict: verdict}
	p.endpoint.Go(held.Replica, key, r, func(answer response, _ error) { done(answer.Result) })
}

// handle answers another replica. It must not wait, so slow operations get a goroutine.
func (p *peers) handle(r request, respond func(response)) {
	switch r.Op {
	case opResolve:
		// If this process was frozen, the verdict may have waited so long that its sender has given the ticket up.
		p.node.NoticeLapse()
		p.sorter.Resolve(r.Serial, r.Verdict, func(result gate.Result) { respond(response{Result: result}) })
	case opHeld:
		respond(response{HeldBytes: heldBytesHere(p.catalog.snapshot().flows)})
	case opPassed:
		respond(response{Passed: p.sorter.PassedPaths()})
	case opReconcile:
		p.background.Go(func() {
			// The renewal learns who has come or gone. After a failure, the next heartbeat tries again.
			if _, err := p.node.Renew(p.running); err == nil {
				_ = p.supervisor.reconcile(p.running)
			}
			respond(response{})
		})
	default:
		p.background.Go(func() { respond(p.callLocalDispatcher(p.lifetime, r)) })
	}
}
