package local

import (
	"context"

	"github.com/simdc/deviceflow/shelf"
)

// A keyOwner is the ticket that has a live key now. See [shelf.Keys].
type keyOwner struct {
	// number is where the key's first ticket stands in the log. A retry that takes the key over keeps this number.
	number uint64
	ticket shelf.Origin
}

// keyChanges are what a batch does to the live keys. They take effect once the batch has been written.
type keyChanges struct {
	owners map[string]keyOwner
	// displaced maps each ticket that takes over a key to the key's previous owner.
	displaced map[shelf.Origin]shelf.Origin
}

// takeOver makes a draft's ticket the owner of its key, and reports whether the key was live. If it was not, the
// ticket must be appended under the given number.
func (c *keyChanges) takeOver(liveKeys map[string]keyOwner, d shelf.Draft, number uint64) bool {
	if c.owners == nil {
		c.owners = map[string]keyOwner{}
		c.displaced = map[shelf.Origin]shelf.Origin{}
	}
	old, live := c.owners[d.Key]
	if !live {
		old, live = liveKeys[d.Key]
	}
	if live {
		c.displaced[d.Ticket] = old.ticket
		number = old.number
	}
	c.owners[d.Key] = keyOwner{number: number, ticket: d.Ticket}
	return live
}

// ClaimKey implements [shelf.Keys].
func (s *flowShelf) ClaimKey(_ context.Context, ticket *shelf.Message, expected shelf.Origin) (shelf.Origin, error) {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	owner, live := s.keyOwners[string(ticket.Key)]
	// A key with another number has been claimed before, and now belongs to a new request.
	if !live || owner.number != ticket.Number {
		return expected, nil
	}
	if owner.ticket == expected {
		delete(s.keyOwners, string(ticket.Key))
	}
	return owner.ticket, nil
}
