package phones

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
)

// A Lender keeps track of who has which phone. A [Cluster] is its own, unless [Borrow] made it.
// Its methods are called from many goroutines.
type Lender interface {
	// Lend lends the free phone that best suits a call, if there is one.
	Lend(Call) (Phone, bool)
	// Return ends a loan. Unless fault is empty, the phone is set aside until it is next inspected.
	Return(id, fault string)
	// Observe takes the latest sample of a phone that is lent.
	Observe(meter.Subject, meter.Sample)
}

// Borrow returns a cluster that serves only for [Cluster.Gather], with the phones of another process's cluster.
// config must be that cluster's.
func Borrow(config Config, from Lender) (*Cluster, error) {
	c, err := New(config, nil)
	if err != nil {
		return nil, err
	}
	c.lender = from
	return c, nil
}

// borrow gets a phone from the lender, and restores the private fields, which do not pass between processes.
func (c *Cluster) borrow(call Call) (Phone, bool) {
	p, ok := c.lender.Lend(call)
	listed := c.listed(p.Server, adb.Entry{Serial: p.Serial})
	p.link, p.convention = listed.link, listed.convention
	return p, ok
}

// Lend implements [Lender].
func (c *Cluster) Lend(call Call) (Phone, bool) {
	// Only a phone on its battery can be measured, and one on a cable can compute for longer.
	return c.take(call.Task, func(p Phone) int {
		return score(p.pooled() && p.Grade == call.Grade, (p.Supply == android.OnBattery) == call.Measured)
	})
}

// Observe implements [Lender].
func (c *Cluster) Observe(subject meter.Subject, sample meter.Sample) {
	c.live.observe(subject, sample)
}

// take lends the free phone with the highest score above zero.
func (c *Cluster) take(task string, score func(Phone) int) (best Phone, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	highest := 0
	for _, p := range c.list() {
		if p.State == Free && score(p) > highest {
			best, highest = p, score(p)
		}
	}
	if highest > 0 {
		c.lent[best.ID] = task
	}
	return best, highest > 0
}

// Return implements [Lender].
func (c *Cluster) Return(id, fault string) {
	c.live.forget(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lent, id)
	i := slices.IndexFunc(c.phones, func(p Phone) bool { return p.ID == id })
	if i >= 0 && fault != "" && c.phones[i].State == Free {
		p := &c.phones[i]
		p.State, p.Remedy, p.inspected = Faulty, fault+"; it is tried again in a minute", time.Now()
	}
}

func (c *Cluster) isLent(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, lent := c.lent[id]
	return lent
}

// score counts the conditions that hold, if the first does.
func score(required bool, preferred ...bool) (n int) {
	for _, holds := range append(preferred, required) {
		if holds && required {
			n++
		}
	}
	return n
}
