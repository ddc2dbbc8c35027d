package alloc

import (
	"fmt"
	"maps"
)

// A Pool knows how much there is of each resource, and how much each owner has frozen, which means
// reserved. Each change is atomic, and repeating it changes nothing. The zero Pool is empty.
// It is not safe for concurrent use.
type Pool struct {
	capacity Amounts
	owners   map[string]Amounts
}

// Resize sets the capacity of the resources that it names. Shrinking takes nothing from an owner:
// the pool then has nothing free until enough is released.
func (p *Pool) Resize(capacity Amounts) {
	if p.capacity == nil {
		p.capacity = Amounts{}
	}
	maps.Copy(p.capacity, capacity)
}

// Forget takes a resource out of the pool's capacity.
func (p *Pool) Forget(r Resource) { delete(p.capacity, r) }

// Capacity returns the pool's total amounts. The caller owns the result, as with Frozen and Free.
func (p *Pool) Capacity() Amounts {
	capacity := Amounts{}
	maps.Copy(capacity, p.capacity)
	return capacity
}

// Frozen returns the sum of what all owners have frozen.
func (p *Pool) Frozen() Amounts {
	frozen := Amounts{}
	for _, amounts := range p.owners {
		frozen.Add(amounts, 1)
	}
	return frozen
}

// Free returns what can still be frozen.
func (p *Pool) Free() Amounts {
	free := p.Capacity()
	free.Add(p.Frozen(), -1)
	maps.DeleteFunc(free, func(_ Resource, amount int64) bool { return amount <= 0 })
	return free
}

// Freeze sets all of need aside for owner, or returns a [*Shortage].
func (p *Pool) Freeze(owner string, need Amounts) error {
	if held, ok := p.owners[owner]; ok {
		if !held.Covers(need) || !need.Covers(held) {
			return fmt.Errorf("%s has already frozen other amounts", owner)
		}
		return nil
	}
	if err := p.Free().Lacks(need); err != nil {
		return err
	}
	p.Record(owner, need)
	return nil
}

// Record records what owner has frozen through another pool that shares these resources.
// That has already happened, so Note does not check the capacity.
func (p *Pool) Record(owner string, frozen Amounts) {
	if p.owners == nil {
		p.owners = map[string]Amounts{}
	}
	p.owners[owner] = maps.Clone(frozen)
}

// Release frees all that owner has frozen, if anything.
func (p *Pool) Release(owner string) { delete(p.owners, owner) }
