package flow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow/cluster"
)

const (
	// callTimeout is how long a call may take to find a flow's dispatcher and get its answer.
	// It covers a takeover or a handover, and a commit after that.
	callTimeout = 12 * time.Second
	// ownerPollInterval is how often a call looks again for a dispatcher that is changing hands.
	ownerPollInterval = 20 * time.Millisecond
)

// readOnly reports whether an operation only reads what a dispatcher has in memory.
func (op operation) readOnly() bool { return op == opStatus || op == opTimeline }

// callDispatcher sends a request to a flow's dispatcher, wherever that runs. While the flow has none, it keeps trying.
func (p *peers) callDispatcher(ctx context.Context, f *runningFlow, r request) (response, error) {
	r.Flow = f.id
	tooSlow := fmt.Errorf("the dispatcher of flow %s did not answer in %v", f.id, callTimeout)
	searching, cancel := context.WithTimeoutCause(ctx, callTimeout, tooSlow)
	defer cancel()
	// Resending and purging take as long as there are messages, so for them only the search has a time limit.
	if r.Op != opResend && r.Op != opPurge {
		ctx = searching
	}
	for {
		answer := p.callLocalDispatcher(ctx, r)
		if answer.NotOwner {
			answer = p.callOwner(ctx, r)
		}
		if ctx.Err() != nil {
			return answer, context.Cause(ctx)
		}
		if !answer.NotOwner {
			return answer, answer.err()
		}
		if err := p.whyNoDispatcher(f, r.Op); err != nil {
			return answer, err
		}
		select {
		case <-time.After(ownerPollInterval):
		case <-searching.Done():
			return answer, context.Cause(searching)
		}
	}
}

func (r *response) err() error {
	if r.Error == "" {
		return nil
	}
	return errors.New(r.Error)
}

// whyNoDispatcher returns why it is no use to wait for a flow's dispatcher, or nil if one should soon be running.
func (p *peers) whyNoDispatcher(f *runningFlow, op operation) error {
	if _, err := p.catalog.snapshot().find(f.id); err != nil {
		return err
	}
	if p.running.Err() != nil {
		return ErrStopping
	}
	if err := f.damageErr(); err != nil || !op.readOnly() {
		return err
	}
	return p.outage()
}

// outage returns the store's error if that has cost this replica its lease, so that it can reach no other replica.
func (p *peers) outage() error {
	if p.node.Leased() {
		return nil
	}
	return p.store.Check()
}

// callOwner sends a request to the other replica that should run the flow's dispatcher.
// If there is none, or it cannot be reached, the response has NotOwner set.
func (p *peers) callOwner(ctx context.Context, r request) response {
	owner := p.node.Lease().Owner(r.Flow)
	if owner == p.node.Self() || owner == 0 {
		return response{NotOwner: true}
	}
	key := rand.Text() // With a key, a request that is sent twice is carried out once.
	if r.Op.readOnly() {
		if p.outage() != nil {
			return response{NotOwner: true}
		}
		// A read is harmless to repeat. Giving up early lets the caller notice an outage that begins meanwhile.
		key = ""
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cluster.LeaseTime)
		defer cancel()
	}
	answer, err := p.endpoint.Call(ctx, owner, key, r)
	if err != nil {
		return response{NotOwner: true}
	}
	return answer
}

// callLocalDispatcher carries out a request, if the flow's dispatcher runs on this replica.
func (p *peers) callLocalDispatcher(ctx context.Context, r request) response {
	var owned *ownedFlow
	if f := p.catalog.snapshot().byID[r.Flow]; f != nil {
		owned = f.owned.Load()
	}
	if owned == nil {
		return response{NotOwner: true}
	}
	// Without a lease, another replica may have taken over. In an outage none can be asked, so a read gets what is known here.
	readInOutage := r.Op.readOnly() && p.outage() != nil
	if !owned.leased(p.node) && !readInOutage {
		return response{NotOwner: true}
	}
	answer, err := owned.do(ctx, r)
	if err != nil {
		answer.Error = err.Error()
		answer.NotOwner = errors.Is(err, dispatcher.ErrStopped)
	}
	return answer
}

// do calls the dispatcher's method for a request.
func (o *ownedFlow) do(ctx context.Context, r request) (response, error) {
	switch r.Op {
	case opStatus:
		status, err := o.Status(ctx)
		return response{Status: &status}, err
	case opTimeline:
		timeline, err := o.Timeline(ctx)
		return response{Timeline: &timeline}, err
	case opResend:
		changed, err := o.Resend(ctx, r.Selection)
		return response{Changed: changed}, err
	case opPurge:
		changed, err := o.Purge(ctx, r.Selection)
		return response{Changed: changed}, err
	case opSync:
		return response{}, o.Sync(ctx)
	case operation(CloseRound):
		return response{}, o.CloseRound(ctx)
	case operation(Pause):
		return response{}, o.Pause(ctx)
	case operation(Resume):
		return response{}, o.Resume(ctx)
	case operation(Flush):
		return response{}, o.Flush(ctx)
	default:
		return response{}, fmt.Errorf("the replica that dispatches flow %s does not know %q", r.Flow, r.Op)
	}
}
