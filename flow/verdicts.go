package flow

import (
	"context"
	"errors"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
)

// resolve gives a held request the verdict that its job asks for, and reports what came of it.
func (f *runningFlow) resolve(request shelf.Origin, job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	verdict := gate.Forward
	if job.Drop {
		verdict = gate.Drop
	}
	f.sendVerdict(request, job.Message, verdict, func(r gate.Result) { done(job, outcomeOfVerdict(r)) })
}

func outcomeOfVerdict(r gate.Result) dispatcher.Outcome {
	outcome := dispatcher.Outcome{Status: r.Status, Code: r.Code, Latency: r.Latency}
	switch {
	case r.Dropped:
		outcome.Fate = dispatcher.Dropped
	case r.Error != "":
		outcome.Fate = dispatcher.Failed
		outcome.Err = errors.New(r.Error)
	case r.Status != 0:
		outcome.Fate = dispatcher.Delivered
	default:
		outcome.Fate = dispatcher.Abandoned
	}
	return outcome
}

// resolveKeyed is resolve for a ticket that has a key. A device's retry may have taken the ticket over from the
// first request, so the key's present owner must be found first. If that cannot be settled yet, the job is retried.
func (f *runningFlow) resolveKeyed(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	expected := job.Message.Origin
	for {
		if f.settings().MaxHold > 0 && f.awaitsRetry(expected, job.Message) {
			done(job, dispatcher.Outcome{Fate: dispatcher.Retry})
			return
		}
		owner, err := f.shelf.ClaimKey(context.Background(), job.Message, expected)
		if err != nil {
			done(job, dispatcher.Outcome{Fate: dispatcher.Retry, Err: err})
			return
		}
		if owner == expected {
			f.resolve(owner, job, done)
			return
		}
		expected = owner
	}
}

// awaitsRetry reports whether a request has been told to retry after max_hold, and that retry has yet to come.
func (f *runningFlow) awaitsRetry(request shelf.Origin, ticket *shelf.Message) bool {
	answer := make(chan bool, 1)
	f.sendVerdict(request, ticket, gate.Ready, func(r gate.Result) { answer <- r.Away })
	select {
	case away := <-answer:
		return away
	case <-f.services.running.Done():
		return true
	}
}

// sendVerdict passes a verdict on a ticket to the replica that holds the request, unless that is known to have gone.
func (f *runningFlow) sendVerdict(request shelf.Origin, ticket *shelf.Message, verdict gate.Verdict, done func(gate.Result)) {
	node := f.services.node
	// The ticket's time of arrival says nothing of the replica of a retry that took the ticket over later.
	isFirstRequest := request == ticket.Origin
	if request.Replica != node.Self() && isFirstRequest && node.Gone(request.Replica, ticket.Page.At) {
		done(gate.Result{})
		return
	}
	f.services.peers.resolve(request, verdict, done)
}
