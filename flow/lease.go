package flow

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

const (
	// beat is how often a proxy renews its lease and looks over its flows.
	beat = 400 * time.Millisecond
	// leaseTime is how long a silent proxy counts as living. With a beat, it bounds a takeover.
	leaseTime = 2 * time.Second
)

// A lease is this proxy's place among those that share the store. Its fences are good only while that
// lasts, since the others take over the flows of whoever has none.
type lease struct {
	renewing sync.Mutex
	current  atomic.Pointer[tenure]
}

type tenure struct {
	living  []shelf.ReplicaID
	asOf    time.Time // by the store's clock, just before it named the living
	expires time.Time // by this machine's monotonic clock, and so before the store thinks so
	term    int       // counts the lapses
	began   time.Time // the term
}

// holds reports whether the lease has been held without a lapse since term.
func (l *lease) holds(term int) bool {
	t := l.current.Load()
	return t.term == term && time.Now().Before(t.expires)
}

// renew renews the lease for ttl, and reports whether that changed who is living, or the term.
func (p *Proxy) renew(ctx context.Context, ttl time.Duration) (changed bool, err error) {
	p.lease.renewing.Lock()
	defer p.lease.renewing.Unlock()
	if err := ctx.Err(); err != nil {
		return false, err // or a late renewal could undo giving the lease up
	}
	next, last := tenure{began: time.Now()}, p.lease.current.Load()
	if last != nil {
		next = *last
	}
	next.asOf, next.expires = p.store.Now(), time.Now().Add(ttl)
	next.living, err = p.store.Heartbeat(ctx, p.holder, ttl)
	suspect := errors.Is(err, shelf.ErrStale)
	lapsed := last != nil && (suspect || !time.Now().Before(last.expires))
	if lapsed {
		p.disown()
		next.term, next.began = next.term+1, time.Now()
	}
	if err != nil && !suspect {
		return false, err
	}
	p.lease.current.Store(&next)
	if last == nil || slices.Equal(last.living, next.living) {
		return lapsed, nil
	}
	if ttl > 0 {
		p.log.Info("replicas changed", "living", len(next.living))
	}
	return true, nil
}

// disown answers all held requests once the lease has lapsed. Other replicas may have abandoned their
// tickets by now, or the store lost them, and then no verdict would ever come.
func (p *Proxy) disown() {
	if p.sharesStore() {
		p.sorter.Reject(nil)
	}
}

// outlived reports whether a ticket's holder has been without a lease since the ticket was shelved.
func (t *tenure) outlived(ticket *shelf.Message) bool {
	return !slices.Contains(t.living, ticket.Origin.Replica) && ticket.Page.At.Before(t.asOf)
}

// ownerOf returns the replica that should dispatch a flow. It is the one that scores highest for the
// flow, so when a replica comes or goes, only its own flows move.
func (t *tenure) ownerOf(flow string) (owner shelf.ReplicaID) {
	var best uint64
	var hash xxhash.Digest
	for _, h := range t.living {
		hash.ResetWithSeed(uint64(h))
		_, _ = hash.WriteString(flow)
		if score := hash.Sum64(); score >= best {
			owner, best = h, score
		}
	}
	return owner
}

// keepLease renews the lease until the last dispatcher has stopped, and then gives it up, so that the
// other replicas take over at once. It waits for nothing else, or slow work could lose the lease.
func (p *Proxy) keepLease(changed notify.Signal, dispatchersStopped <-chan struct{}) {
	defer close(p.left)
	for tick := time.Tick(beat); ; {
		select {
		case <-tick:
		case <-dispatchersStopped:
			if _, err := p.renew(p.open, 0); err == nil { // otherwise it runs out by itself
				p.announce(p.open)
			}
			return
		}
		news, err := p.renew(p.open, leaseTime)
		if err != nil {
			continue // the store has logged why
		}
		// After an outage, the others need a while to renew their leases too.
		if t := p.lease.current.Load(); time.Since(t.began) > leaseTime {
			p.mail.Resend(t.living)
		}
		if news {
			changed.Wake()
		}
	}
}

// announce has the other replicas look over their flows now, and reports whether all did so in good
// time. They would at their next beat anyway.
func (p *Proxy) announce(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*beat)
	defer cancel()
	_, err := p.askOthers(ctx, question{Op: opTend})
	return err == nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
