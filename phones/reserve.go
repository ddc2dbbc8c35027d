package phones

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
)

// An Allocator keeps track of which task has which phone. [Cluster] implements it for the phones of
// this process. Its methods are called from many goroutines.
type Allocator interface {
	// Reserve reserves the free phone that best suits the request, if there is one.
	Reserve(Request) (Phone, bool)
	// Release frees a phone. If fault is not empty, the phone is set aside until it is next inspected.
	Release(id, fault string)
	// Observe records the latest sample of a phone that is in use.
	Observe(meter.Subject, meter.Sample)
}

// NewRemote returns a cluster that gets its phones from a cluster in another process. Both must have the same
// configuration. The result can only run a task's operators: it does not list phones.
func NewRemote(config Config, lender Allocator) (*Cluster, error) {
	c, err := New(config, nil)
	if err != nil {
		return nil, err
	}
	c.lender = lender
	return c, nil
}

// acquire gets a phone from c.lender, and restores the private fields, which do not pass between processes.
func (c *Cluster) acquire(request Request) (Phone, bool) {
	p, ok := c.lender.Reserve(request)
	listed := c.fromEntry(p.Server, adb.Entry{Serial: p.Serial})
	p.adb = listed.adb
	p.convention = listed.convention
	return p, ok
}

// Reserve implements [Allocator].
func (c *Cluster) Reserve(request Request) (Phone, bool) {
	suitable := func(p Phone) bool { return p.usableByTasks() && p.Grade == request.Grade }
	// Only a phone on its battery can be measured, and a phone on a cable can compute for longer.
	preferred := func(p Phone) bool {
		onBattery := p.Supply == android.OnBattery
		return onBattery == request.Measured
	}
	return c.reserve(request.Task, suitable, preferred)
}

// Observe implements [Allocator].
func (c *Cluster) Observe(subject meter.Subject, sample meter.Sample) {
	c.live.observe(subject, sample)
}

// reserve marks a free and suitable phone as the task's. It takes the first that is also preferred, or else
// the first. preferred may be nil.
func (c *Cluster) reserve(task string, suitable, preferred func(Phone) bool) (Phone, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	candidates := slices.DeleteFunc(c.list(), func(p Phone) bool { return p.State != Free || !suitable(p) })
	if len(candidates) == 0 {
		return Phone{}, false
	}
	best := candidates[0]
	if preferred != nil {
		if i := slices.IndexFunc(candidates, preferred); i >= 0 {
			best = candidates[i]
		}
	}
	c.reserved[best.ID] = task
	return best, true
}

// Release implements [Allocator].
func (c *Cluster) Release(id, fault string) {
	c.live.forget(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.reserved, id)
	i := slices.IndexFunc(c.phones, func(p Phone) bool { return p.ID == id })
	if i >= 0 && fault != "" && c.phones[i].State == Free {
		p := &c.phones[i]
		p.State = Faulty
		p.Remedy = fault + "; it is tried again in a minute"
		p.inspected = time.Now()
	}
}

func (c *Cluster) isLent(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, reserved := c.reserved[id]
	return reserved
}
