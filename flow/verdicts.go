package flow

import (
	"context"
	"errors"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter"
)

// redeem finds who holds a keyed ticket now, since a retry may have taken its place, and judges them.
// If that cannot be settled yet, the ticket keeps its place and is tried again shortly.
func (f *flow) redeem(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	for expected := job.Message.Origin; ; {
		if f.settings.Load().MaxHold > 0 && f.away(expected, job) {
			done(job, dispatcher.Outcome{Fate: dispatcher.Retry})
			return
		}
		holder, err := f.shelf.ClaimKey(context.Background(), job.Message, expected)
		if err != nil {
			done(job, dispatcher.Outcome{Fate: dispatcher.Retry, Err: err})
			return
		}
		if holder == expected {
			f.judge(holder, job, done)
			return
		}
		expected = holder
	}
}

// away reports whether a request has been sent away to retry, and is still expected back.
func (f *flow) away(ticket shelf.Origin, job *dispatcher.Job) bool {
	answer := make(chan bool, 1)
	f.tell(ticket, job, sorter.Ready, func(e sorter.Result) { answer <- e.Away })
	select {
	case away := <-answer:
		return away
	case <-f.proxy.running.Done():
		return true
	}
}

func (f *flow) judge(ticket shelf.Origin, job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	verdict := sorter.Forward
	if job.Drop {
		verdict = sorter.Drop
	}
	f.tell(ticket, job, verdict, func(e sorter.Result) {
		o := dispatcher.Outcome{Fate: dispatcher.Abandoned, Status: e.Status, Code: e.Code, Latency: e.Latency}
		switch {
		case e.Dropped:
			o.Fate = dispatcher.Dropped
		case e.Error != "":
			o.Fate, o.Err = dispatcher.Failed, errors.New(e.Error)
		case e.Status != 0:
			o.Fate = dispatcher.Delivered
		}
		done(job, o)
	})
}

// tell does not wait for a holder that is known to be dead.
func (f *flow) tell(ticket shelf.Origin, job *dispatcher.Job, v sorter.Verdict, done func(sorter.Result)) {
	p := f.proxy
	if ticket.Replica != p.holder && ticket == job.Message.Origin && p.lease.current.Load().outlived(job.Message) {
		done(sorter.Result{})
		return
	}
	p.judge(ticket, v, done)
}

// judge gets a verdict to whoever holds a ticket. If that replica has died, so has the connection.
func (p *Proxy) judge(ticket shelf.Origin, v sorter.Verdict, done func(sorter.Result)) {
	if ticket.Replica == p.holder {
		p.sorter.Resolve(ticket.Serial, v, done)
		return
	}
	q := question{Op: opJudge, Ticket: ticket.Serial, Verdict: v}
	p.mail.Call(ticket.Replica, q.key(), q, func(a answer, _ error) { done(a.Ending) })
}
