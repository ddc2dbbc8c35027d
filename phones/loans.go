package phones

import (
	"slices"
	"time"
)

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

// giveBack ends a loan. A phone with a fault is set aside until it is next inspected.
func (c *Cluster) giveBack(id string, fault error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lent, id)
	if i := slices.IndexFunc(c.phones, func(p Phone) bool { return p.ID == id }); i >= 0 && fault != nil && c.phones[i].State == Free {
		c.phones[i].State, c.phones[i].Remedy, c.phones[i].inspected = Faulty, fault.Error()+"; it is tried again in a minute", time.Now()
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
